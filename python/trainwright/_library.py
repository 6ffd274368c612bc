"""Finds and loads libtrainwright."""

import ctypes
import functools
import os
import re
import sys
from pathlib import Path
from typing import NoReturn

# The Debian packages of the libraries that it links, given the number in their soname. The
# library itself reports what a plugin lacks.
SYSTEM_PACKAGES = {
    "libcsv": "libcsv{}",
    "libjansson": "libjansson{}",
    "libprotobuf-c": "libprotobuf-c{}",
    "libz": "zlib{}g",
    "libzip": "libzip{}",
}

COMMANDS = ("trainwright", "trainwright-bert")


def _running_command() -> str | None:
    """The command that this process is, if it is one of the package's."""
    if sys.argv[:1] == ["-m"]:
        # Python is still looking for the module, whose name precedes its arguments.
        name = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    else:
        name = Path(sys.argv[0]).name if sys.argv else ""
    return name if name in COMMANDS else None


def fail(message: str, path: Path | None = None) -> NoReturn:
    """Raises ImportError. A command imports the package before any code of its own can catch that,
    so it ends here, with one line."""
    if command := _running_command():
        sys.exit(f"{command}: error: {message}")
    raise ImportError(message, path=str(path) if path else None) from None


def find() -> Path:
    """The library inside the package, or else the one that TRAINWRIGHT_LIBRARY names."""
    # An editable installation spreads the package over two folders. A checkout has no native/.
    for folder in sys.modules["trainwright"].__path__:
        if (native := Path(folder, "native")).is_dir():
            return native / "lib" / "libtrainwright.so.0"
    if named := os.environ.get("TRAINWRIGHT_LIBRARY"):
        return Path(named).absolute()
    fail(
        f"{Path(__file__).parent} holds no compiled library: install the package with pip, or set"
        " TRAINWRIGHT_LIBRARY to the path of libtrainwright.so"
    )


def _suggest_package(failure: str) -> str:
    """What to add to the dynamic loader's message."""
    missing = re.match(r"([\w-]+)\.so\.(\d+): cannot open", failure)
    if not missing or missing[1] not in SYSTEM_PACKAGES:
        return ""
    return f" (on Debian or Ubuntu, install {SYSTEM_PACKAGES[missing[1]].format(missing[2])})"


@functools.cache
def load() -> ctypes.CDLL:
    """Raises ImportError if the library cannot be loaded. Calls into it release the GIL."""
    path = find()
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        remedy = _suggest_package(str(error))
        fail(f"cannot load {path}: {error}{remedy}", path)
