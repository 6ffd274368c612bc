#!/usr/bin/env python3
"""Compares the public interface with its record, and adds what is new to the record.

The interface is what the headers declare, as Clang parses them, the symbols that a build's library
and plugins export, and the commands and options. What is recorded may not go or change: such a
break is reported, and the record is left as it is.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
HEADING = """\
# The public interface, with the layouts of 64-bit Linux. scripts/record_interface.py adds to this
# file. A line that goes or changes breaks programs, plugins or scripts that already exist.
"""
# Declarations and macros that follow this name are the headers' own.
MARKER = "end_of_system_headers"
SYSTEM_HEADERS = ("stdbool.h", "stddef.h", "stdint.h")
# The library makes these, and hands out pointers. Others grow only if they begin with struct_size.
LIBRARY_STRUCTS = {"tw_option_info", "tw_metrics", "tw_progress", "tw_case_progress"}

OPTION_LISTER = r"""
#include <stdio.h>
#include <trainwright/trainwright.h>
int main(void)
{
    for (size_t i = 0; i < tw_option_count(); i++) {
        const tw_option_info *option = tw_option_at(i);
        printf("option %s: type %d\n", option->name, (int)option->type);
        for (const char *const *choice = option->choices; choice && *choice; choice++)
            printf("choice %s %s\n", option->name, *choice);
    }
}
"""

# By a kind and a name, such as "field tw_layout.rank", what may not change about it.
Facts = dict[str, str]
Node = dict[str, Any]


def parse_facts(text: str) -> Facts:
    lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    return {name: value for name, _, value in (line.partition(": ") for line in lines)}


def format_fact(name: str, value: str) -> str:
    return f"{name}: {value}" if value else name


def output_of(*command: str | Path, source: str | None = None) -> str:
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout


def run_clang(source: str, include: Path, *flags: str | Path) -> str:
    return output_of("clang", "-std=c11", "-I", include, "-xc", "-", *flags, source=source)


def run_program(source: str, include: Path, *flags: str | Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program")
        run_clang(source, include, "-o", program, *flags)
        return output_of(program)


# ---- The headers ----


def type_of(node: Node) -> str:
    # Clang's versions differ in how they spell this type.
    return str(node["type"]["qualType"]).replace("_Bool", "bool")


def members_of(node: Node) -> list[Node]:
    return [member for member in node.get("inner", []) if member["kind"].endswith("Decl")]


def print_statement(line: str, *numbers: str) -> str:
    """C that prints a line, with a number for each %lld in it."""
    arguments = "".join(f", (long long){number}" for number in numbers)
    return f'printf("{line}\\n"{arguments});\n'


def describe_struct(node: Node) -> Iterator[str]:
    name = node["name"]
    struct = f"{node['tagUsed']} {name}"
    yield print_statement(
        f"{struct}: size %lld, alignment %lld", f"sizeof({struct})", f"_Alignof({struct})"
    )
    for member in members_of(node):
        if member["kind"] != "FieldDecl" or "name" not in member:
            sys.exit(f"{struct} has a nested or unnamed member, which cannot be recorded")
        yield print_statement(
            f"field {name}.{member['name']}: offset %lld, size %lld, {type_of(member)}",
            f"offsetof({struct}, {member['name']})",
            f"sizeof((({struct} *)0)->{member['name']})",
        )


def describe(node: Node) -> Iterator[str]:
    """Statements that print the facts of one declaration. The compiler works out the numbers."""
    name = node.get("name", "")
    match node["kind"]:
        case "FunctionDecl":
            yield print_statement(f"function {name}: {type_of(node)}")
        case "TypedefDecl":
            yield print_statement(f"typedef {name}: {type_of(node)}")
        case "EnumDecl":
            for member in members_of(node):
                yield print_statement(f"enumerator {name}.{member['name']}: %lld", member["name"])
        case "RecordDecl" if name:
            if node.get("completeDefinition"):
                yield from describe_struct(node)
        case kind:
            sys.exit(f"the headers have a {kind} '{name}', which cannot be recorded")


def read_headers(include: Path) -> Facts:
    source = "".join(f"#include <{header}>\n" for header in SYSTEM_HEADERS)
    source += f"typedef int {MARKER};\n"
    for header in sorted(include.rglob("*.h")):
        source += f"#include <{header.relative_to(include)}>\n"

    tree = json.loads(run_clang(source, include, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    start = [node.get("name") for node in tree["inner"]].index(MARKER) + 1
    statements = "".join(line for node in tree["inner"][start:] for line in describe(node))
    program = f"{source}#include <stdio.h>\nint main(void) {{\n{statements}}}\n"
    facts = parse_facts(run_program(program, include))

    expanded = run_clang(source, include, "-E", "-dD").partition(MARKER)[2]
    for name, body in re.findall(r"^#define (\w+)(.*)$", expanded, re.MULTILINE):
        is_include_guard = name.endswith("_H")
        if not is_include_guard:
            facts[f"macro {name}"] = body.strip()
    return facts


# ---- The build ----


def read_exports(build: Path) -> Facts:
    facts = {}
    for library in sorted(build.glob("lib/libtrainwright*.so")):
        for line in output_of("nm", "--dynamic", "--defined-only", library).splitlines():
            facts[f"export {library.name} {line.split()[-1]}"] = ""
    return facts


def read_options(build: Path, include: Path) -> Facts:
    folder = build.resolve() / "lib"
    linking = ("-L", folder, "-ltrainwright", f"-Wl,-rpath,{folder}")
    return parse_facts(run_program(OPTION_LISTER, include, *linking))


def read_commands(build: Path) -> Facts:
    program = build / "bin/trainwright"
    facts = {}
    for command in re.findall(r"^  ([\w-]+) ", output_of(program, "--help"), re.MULTILINE):
        facts[f"command {command}"] = ""
        text = output_of(program, command, "--help")
        for name in re.findall(r"^  --(?:\[no-\])?([\w-]+)", text, re.MULTILINE):
            facts[f"flag {command} --{name}"] = ""
    return facts


def exports_not_built(recorded: Facts, build: Path) -> Facts:
    """Plugins are optional, so one that this build lacks is taken to be as recorded."""
    plugins = {name: name.split()[1] for name in recorded if name.startswith("export ")}
    return {name: "" for name, file in plugins.items() if not (build / "lib" / file).exists()}


# ---- Comparing ----


@dataclass
class Differences:
    additions: list[str] = field(default_factory=list)
    breaks: list[str] = field(default_factory=list)


def numbers_in(value: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", value)]


def may_grow(struct: str, recorded: Facts) -> bool:
    first_field = recorded.get(f"field {struct}.struct_size", "")
    return struct in LIBRARY_STRUCTS or first_field.startswith("offset 0,")


def has_grown(name: str, value: str, recorded: Facts) -> bool:
    kind, _, struct = name.partition(" ")
    if kind != "struct" or not may_grow(struct, recorded):
        return False
    (size, alignment), (old_size, old_alignment) = numbers_in(value), numbers_in(recorded[name])
    return size > old_size and alignment == old_alignment


def objection_to_new(name: str, value: str, recorded: Facts) -> str | None:
    """Why a fact that the record lacks is a break, if it is one."""
    kind, _, member = name.partition(" ")
    struct = member.partition(".")[0]
    old = recorded.get(f"struct {struct}")
    if kind != "field" or not old:
        return None
    if not may_grow(struct, recorded):
        return f"{struct} may not grow"
    # What is padding to older code holds anything, and no size tells that the field is absent.
    if numbers_in(value)[0] < numbers_in(old)[0]:
        return f"it lies within the {numbers_in(old)[0]} bytes that {struct} had"
    return None


def compare(recorded: Facts, found: Facts) -> Differences:
    differences = Differences()
    for name, value in found.items():
        fact = format_fact(name, value)
        if name not in recorded:
            if objection := objection_to_new(name, value, recorded):
                differences.breaks.append(f"inserted {fact}; {objection}")
            else:
                differences.additions.append(f"added {fact}")
        elif has_grown(name, value, recorded):
            differences.additions.append(f"grew {fact}")
        elif value != recorded[name]:
            differences.breaks.append(f"changed {fact}; it was {recorded[name]}")
    for name, value in recorded.items():
        if name not in found:
            differences.breaks.append(f"removed {format_fact(name, value)}")
    return differences


def report(heading: str, lines: list[str]) -> None:
    if lines:
        print(heading, *lines, sep="\n  ")


def write_record(path: Path, facts: Facts) -> None:
    """The headers' facts keep their order. The exports are sorted, whichever plugins were built."""
    exports = sorted(name for name in facts if name.startswith("export "))
    names = [name for name in facts if not name.startswith("export ")] + exports
    lines = "".join(f"{format_fact(name, facts[name])}\n" for name in names)
    path.write_text(HEADING + lines, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail on additions too")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a finished build")
    parser.add_argument("--include", type=Path, default=ROOT / "include", help="the headers")
    parser.add_argument("--record", type=Path, default=ROOT / "tests/interface/record.txt")
    arguments = parser.parse_args()
    build, include = arguments.build, arguments.include

    recorded = parse_facts(arguments.record.read_text(encoding="utf-8"))
    found = read_headers(include) | read_options(build, include) | read_commands(build)
    found |= read_exports(build) | exports_not_built(recorded, build)
    differences = compare(recorded, found)

    if differences.breaks:
        report("These break the released interface; undo them, and append:", differences.breaks)
        report("These are only additions:", differences.additions)
        return 1
    if arguments.check:
        report("Run scripts/record_interface.py to record these additions:", differences.additions)
        return 1 if differences.additions else 0
    write_record(arguments.record, found)
    report("Recorded:", differences.additions)
    return 0


if __name__ == "__main__":
    sys.exit(main())
