"""Finding the library, running the command through Python, and naming missing system libraries."""

import json
import os
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, TIMEOUT_SECONDS, command_line, run_json
from outside import attempt_tool, dynamic_entries
from trainwright import _library

LIBRARY = BUILD / "lib/libtrainwright.so"
CPU_PLUGIN = BUILD / "lib/libtrainwright-provider-cpu.so"
MODULE = (sys.executable, "-m", "trainwright")


def copy_without_dependency(binary, stem, copy):
    """The copy needs version 7 of that library, which no system has."""
    (soname,) = (name for name in dynamic_entries(binary, "NEEDED") if name.startswith(f"{stem}."))
    absent = f"{stem}.so.7".ljust(len(soname), "\0")
    copy.write_bytes(binary.read_bytes().replace(soname.encode(), absent.encode()))
    return copy


def load_afresh():
    return _library.load.__wrapped__()


@pytest.mark.parametrize(
    ("stem", "package"),
    [
        ("libcsv", "libcsv7"),
        ("libjansson", "libjansson7"),
        ("libprotobuf-c", "libprotobuf-c7"),
        ("libz", "zlib7g"),
        ("libzip", "libzip7"),
    ],
)
def test_what_the_library_lacks_is_named_with_its_package(folder, monkeypatch, stem, package):
    copy = copy_without_dependency(LIBRARY, stem, folder / "library.so")
    monkeypatch.setenv("TRAINWRIGHT_LIBRARY", str(copy))
    with pytest.raises(ImportError, match=rf"{stem}\.so\.7: .* install {package}\)$"):
        load_afresh()


@pytest.mark.parametrize(
    ("stem", "package"), [("libsleef", "libsleef7"), ("libopenblas", "libopenblas0-openmp")]
)
def test_what_a_plugin_lacks_is_named_with_its_package(folder, monkeypatch, stem, package):
    copy_without_dependency(CPU_PLUGIN, stem, folder / CPU_PLUGIN.name)
    monkeypatch.setenv("TRAINWRIGHT_PLUGIN_PATH", str(folder))
    (cpu,) = (each for each in run_json("devices")["providers"] if each["name"] == "cpu")
    assert not cpu["available"]
    assert f"(on Debian or Ubuntu, install {package})" in json.dumps(cpu)


@pytest.mark.parametrize("name", ["-m", "trainwright", "trainwright-bert"])
def test_the_command_names_the_package_of_a_missing_library_in_one_line(folder, name):
    command, shown = MODULE, "trainwright"
    if name != "-m":
        # As pip writes it.
        (folder / name).write_text("from trainwright.__main__ import main\nmain()\n")
        command, shown = (sys.executable, folder / name), name
    copy = copy_without_dependency(LIBRARY, "libzip", folder / "library.so")
    variables = {"PYTHONPATH": str(ROOT / "python"), "TRAINWRIGHT_LIBRARY": str(copy)}
    result = attempt_tool(*command, "devices", **variables)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"{shown}: error: cannot load")
    assert line.endswith("install libzip7)")


def test_a_package_without_a_library_says_how_to_get_one(monkeypatch):
    monkeypatch.delenv("TRAINWRIGHT_LIBRARY")
    with pytest.raises(ImportError, match="install the package with pip, or set TRAINWRIGHT_LIB"):
        load_afresh()


@pytest.mark.parametrize("argument", ["ops", "no such command"])
def test_the_module_ends_as_the_command_does_when_its_reader_is_gone(argument):
    def outcome(*command):
        reader, writer = os.pipe()
        os.close(reader)
        with os.fdopen(writer) as output:
            result = subprocess.run(
                command, stdout=output, stderr=subprocess.PIPE, timeout=TIMEOUT_SECONDS, check=False
            )
        return result.returncode, result.stderr

    assert outcome(*MODULE, argument) == outcome(*command_line(argument))
