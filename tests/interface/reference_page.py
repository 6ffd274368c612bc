"""The commands and options, as the help and the reference page give them."""

import re
from dataclasses import dataclass

from harness import run

ROW = re.compile(r"^\| `(--\S+) ?(.*?)` \| (.*) \| (.*) \| (.*) \|$", re.MULTILINE)


@dataclass(frozen=True)
class Option:
    flag: str  # such as --seed or --[no-]shuffle
    value_name: str
    description: str
    default: str
    commands: str

    @property
    def spellings(self):
        return {self.flag.replace("[no-]", ""), self.flag.replace("[no-]", "no-")}

    @property
    def choices(self):
        listed = re.search(r" One of (.*)\.$", self.description)
        return listed[1].split(", ") if listed else []


def read_options():
    page = run("options").stdout
    options = [Option(*row) for row in ROW.findall(page)]
    assert len(options) == page.count("\n| `--") > 0
    return options


def read_commands():
    """Each command's summary, by name."""
    return dict(re.findall(r"^  ([\w-]+) +(.*)$", run("--help").stdout, re.MULTILINE))
