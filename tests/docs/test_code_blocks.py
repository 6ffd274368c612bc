"""The docs' blocks of C compile, and those in other languages parse."""

import ast
import functools
import json
import os

from harness import BUILD, ROOT
from outside import run_tool
from pages import BLOCKS, for_each_block

LANGUAGES = {"c", "cmake", "console", "json", "python", "sh", "text"}
STRICT = ("-std=c11", "-O1", "-Wall", "-Wextra", "-Wshadow", "-Wformat=2", "-Werror")
PUBLIC = ("-Wpedantic", f"-I{ROOT}/include")
# For the blocks that show the tree's own code, which include its headers in quotes.
INTERNAL = (
    *(f"-I{ROOT / folder}" for folder in (".", "include", "providers/cpu")),
    *("-isystem", BUILD / "core/onnx", "-D_GNU_SOURCE"),
)
QUOTED_FOLDERS = (ROOT / "plugins/example", ROOT / "examples")


def compile_c(source, *flags):
    run_tool("cc", *STRICT, *flags, "-c", source, "-o", os.devnull)


def without_layout(code):
    return " ".join(code.split())


@functools.cache
def compile_quoted_source(source, folder):
    compile_c(source, *PUBLIC, f"-I{folder}")


def find_quoted_source(code):
    for folder in QUOTED_FOLDERS:
        for source in sorted(folder.rglob("*.c")):
            if without_layout(code) in without_layout(source.read_text(encoding="utf-8")):
                return source, folder
    return None


def test_every_block_names_a_known_language():
    """Otherwise a block of C could go uncompiled."""
    assert [str(block) for block in BLOCKS if block.language not in LANGUAGES] == []


@for_each_block("c")
def test_c_compiles_by_itself_or_in_the_source_that_it_quotes(block, folder):
    if "#include" in block.code:
        source = folder / "block.c"
        source.write_text(f'#line {block.line + 1} "{block.page}"\n{block.code}', encoding="utf-8")
        compile_c(source, *(INTERNAL if '#include "' in block.code else PUBLIC))
    else:
        quoted = find_quoted_source(block.code)
        assert quoted, "a block of C needs its includes, unless it is an excerpt of an example"
        compile_quoted_source(*quoted)


@for_each_block("python")
def test_python_parses(block):
    assert ast.parse(block.code, feature_version=(3, 10)).body


@for_each_block("json")
def test_json_parses(block):
    assert json.loads(block.code)


@for_each_block("sh")
def test_shell_parses(block):
    run_tool("bash", "-n", "-c", block.code)
