#!/usr/bin/env python3
"""Checks that includes point one way, and prints each one that does not.

The library's folders take their order from the table under "Folders" in docs/architecture.md: each
may include itself and those before it. The other folders have the rules in OUTSIDERS.
"""

import argparse
import graphlib
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

ARCHITECTURE = "docs/architecture.md"
SUFFIXES = {".c", ".h", ".inc", ".cpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')

APPLICATION_HEADERS = ("include/trainwright/trainwright.h", "include/trainwright/types.h")
PROVIDER_HEADERS = (
    "include/trainwright/provider.h",
    "include/trainwright/provider_ops.h",
    "include/trainwright/types.h",
)
COLLECTIVES_HEADERS = ("include/trainwright/collectives.h", *PROVIDER_HEADERS)
# With these the nccl plugin finds the same libraries as the cuda plugin.
CUDA_LOADER = ("providers/cuda/libraries", "providers/cuda/messages.h")

# What a folder outside the library may include besides itself. The first that matches counts, and
# * stands for each subfolder by itself.
OUTSIDERS = {
    "cli": APPLICATION_HEADERS,
    "examples": APPLICATION_HEADERS,
    "providers/*": PROVIDER_HEADERS,
    "plugins/example": PROVIDER_HEADERS,
    "collectives/nccl": (*COLLECTIVES_HEADERS, *CUDA_LOADER),
    "collectives/*": COLLECTIVES_HEADERS,
    "bench": ("include", "core", "ops", "providers", "collectives"),
}


@dataclass(frozen=True)
class Include:
    source: PurePosixPath
    line: int
    target: PurePosixPath


def read_order(root: Path) -> list[str]:
    """The folders in the table's first column, from left to right and from top to bottom."""
    page = (root / ARCHITECTURE).read_text(encoding="utf-8")
    section = page.partition("\n## Folders\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|([^|\n]*)\|", section, re.MULTILINE)
    return [folder for cell in cells for folder in re.findall(r"`([^`]+)`", cell)]


def find_sources(root: Path) -> set[PurePosixPath]:
    sources = set()
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "build"))]
        relative = PurePosixPath(Path(folder).relative_to(root))
        sources |= {relative / name for name in names if Path(name).suffix in SUFFIXES}
    return sources


def resolve(
    name: str, is_quoted: bool, source: PurePosixPath, sources: set[PurePosixPath]
) -> list[PurePosixPath]:
    """The files that a name may mean; none for a system's or a generated header."""
    folders = [*source.parents] if is_quoted else [PurePosixPath()]
    for folder in [*folders, PurePosixPath("include")]:
        path = PurePosixPath(os.path.normpath(folder / name))
        if path in sources:
            return [path]
    if not is_quoted:
        return []
    # A target can put any folder on the search path.
    return sorted(path for path in sources if str(path).endswith(f"/{name}"))


def read_includes(root: Path, sources: set[PurePosixPath]) -> Iterator[Include]:
    for source in sorted(sources):
        lines = (root / source).read_text(encoding="utf-8").splitlines()
        for number, line in enumerate(lines, start=1):
            if match := INCLUDE.match(line):
                for target in resolve(match[2], match[1] == '"', source, sources):
                    yield Include(source, number, target)


def find_rule(source: PurePosixPath, order: list[str]) -> tuple[str, list[str]] | None:
    """The folder that a file belongs to, and what else that folder may include."""
    for position, folder in enumerate(order):
        if source.is_relative_to(folder):
            return folder, order[:position]
    for pattern, allowed in OUTSIDERS.items():
        folder = "/".join(source.parent.parts[: pattern.count("/") + 1])
        if folder and PurePosixPath("/", folder).match(f"/{pattern}"):
            return folder, list(allowed)
    return None


def check_folders(root: Path, sources: set[PurePosixPath], order: list[str]) -> Iterator[str]:
    for folder in order:
        if not (root / folder).is_dir():
            yield f"{ARCHITECTURE}: its table lists {folder}, which does not exist"
    for source in sorted(sources):
        if not source.is_relative_to("tests") and not find_rule(source, order):
            yield f"{source}: its folder is missing from the table in {ARCHITECTURE}"


def check_directions(includes: list[Include], order: list[str]) -> Iterator[str]:
    for include in includes:
        rule = find_rule(include.source, order)
        if not rule:
            continue
        folder, allowed = rule
        if any(include.target.is_relative_to(place) for place in [folder, *allowed]):
            continue
        if include.target.is_relative_to("tests"):
            reason = "only tests may include tests"
        elif folder in order:
            reason = f"{folder} may include only what precedes it in {ARCHITECTURE}"
        else:
            reason = f"{folder} may include only itself and {', '.join(allowed)}"
        yield f"{include.source}:{include.line}: includes {include.target}, but {reason}"


def check_cycles(includes: list[Include]) -> Iterator[str]:
    sorter: graphlib.TopologicalSorter[PurePosixPath] = graphlib.TopologicalSorter()
    for include in includes:
        sorter.add(include.target, include.source)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        yield "a cycle: " + " includes ".join(map(str, error.args[1]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "root", nargs="?", type=Path, default=Path(__file__).resolve().parents[1], help="a checkout"
    )
    root = parser.parse_args().root

    order = read_order(root)
    if not order:
        sys.exit(f'{ARCHITECTURE} has no table of folders under "Folders"')
    sources = find_sources(root)
    includes = list(read_includes(root, sources))
    problems = [
        *check_folders(root, sources, order),
        *check_directions(includes, order),
        *check_cycles(includes),
    ]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
