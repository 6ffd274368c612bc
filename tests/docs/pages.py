"""The README, the pages under docs/ and the examples' READMEs, as a Markdown reader sees them."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import ROOT
from markdown_it import MarkdownIt


@dataclass
class Block:
    page: Path
    line: int
    language: str  # empty if the block names none, or is only indented
    code: str

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"


class Page:
    def __init__(self, path):
        self.path = path
        parser = MarkdownIt().enable("table")
        self._tokens = parser.parse(path.read_text(encoding="utf-8"))
        inline = [child for token in self._tokens for child in token.children or ()]
        self.spans = [token.content for token in inline if token.type == "code_inline"]
        self.links = [token.attrs["href"] for token in inline if token.type == "link_open"]
        self.blocks = [
            Block(path, token.map[0] + 1, token.info, token.content)
            for token in self._tokens
            if token.type in ("fence", "code_block")
        ]

    def __str__(self):
        return str(self.path.relative_to(ROOT))

    def anchors(self):
        """Those that GitHub gives the headings."""
        anchors = []
        for opening, heading in zip(self._tokens, self._tokens[1:], strict=False):
            if opening.type == "heading_open":
                text = "".join(child.content for child in heading.children)
                anchors.append(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-"))
        repeats = [anchors[:index].count(anchor) for index, anchor in enumerate(anchors)]
        return {f"{a}-{n}" if n else a for a, n in zip(anchors, repeats, strict=True)}

    def links_in_tables(self):
        return [
            child.attrs["href"]
            for opening, cell in zip(self._tokens, self._tokens[1:], strict=False)
            if opening.type == "td_open"
            for child in cell.children
            if child.type == "link_open"
        ]

    def commands(self):
        """The lines of the shell blocks, joined where they go on and without comments."""
        lines = []
        for block in self.blocks:
            joined = block.code.replace("\\\n", " ").splitlines()
            if block.language == "sh":
                lines += joined
            elif block.language == "console":
                lines += [line[2:] for line in joined if line.startswith("$ ")]
        return [re.sub(r"(^|\s)#.*", "", line) for line in lines]


README = Page(ROOT / "README.md")
DOCS = [Page(path) for path in sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = [Page(path) for path in sorted(ROOT.glob("examples/**/*.md"))]
PAGES = [README, *DOCS, *EXAMPLES]
BLOCKS = [block for page in PAGES for block in page.blocks]

for_each_page = pytest.mark.parametrize("page", PAGES, ids=str)


def for_each_block(language):
    blocks = [block for block in BLOCKS if block.language == language]
    assert blocks
    return pytest.mark.parametrize("block", blocks, ids=str)
