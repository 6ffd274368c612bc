"""docs/writing-a-provider.md agrees with the sources that it quotes."""

import re

from harness import ROOT

PAGE = ROOT / "docs" / "writing-a-provider.md"
TEXT = PAGE.read_text(encoding="utf-8")
OPS = (ROOT / "include/trainwright/provider_ops.h").read_text(encoding="utf-8")


def without_layout(code):
    return " ".join(code.split())


def test_quoted_code_is_in_the_example():
    files = [path for path in (ROOT / "plugins/example").rglob("*") if path.is_file()]
    sources = [without_layout(path.read_text(encoding="utf-8")) for path in files]
    quotes = re.findall(r"^```(?:c|cmake)\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)
    assert quotes
    for quote in quotes:
        assert any(without_layout(quote) in source for source in sources), quote


def test_the_primitives_and_opcodes_are_those_of_the_header():
    primitives = re.findall(r'#define TW_OP_\w+ "(\w+)"', OPS.partition("== Composites")[0])
    cells = re.findall(r"^\| \d \| (.*?) \|", TEXT, re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == sorted(primitives)
    assert f"With {len(primitives)} kernels" in TEXT
    assert f"over {len(re.findall(r'TW_EW_[A-Z0-9_]+ = ', OPS))} opcodes" in TEXT
