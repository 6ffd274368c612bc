"""scripts/check_includes.py, on small trees that break each of its rules."""

import subprocess
import sys

import pytest
from harness import ROOT

ARCHITECTURE = """# Architecture

## Folders

| Folder | Job |
|---|---|
| `include/trainwright` | The headers, such as `core/late` |
| `core/base` | Comes first |
| `core/early`, `core/late` | Share a row |

## Other things

| `core/elsewhere` | Is in another table |
"""
SOUND_TREE = {
    "docs/architecture.md": ARCHITECTURE,
    "include/trainwright/trainwright.h": "",
    "include/trainwright/provider.h": "",
    "core/base/base.h": "#include <stdio.h>\n#include <trainwright/provider.h>\n",
    "core/early/early.h": '#include "core/base/base.h"\n#include "generated.pb-c.h"\n',
    "core/late/late.h": '#include "core/early/early.h"\n',
    "cli/main.c": "#include <trainwright/trainwright.h>\n",
    "providers/one/device.h": "#include <trainwright/provider.h>\n",
    "providers/one/private.h": "",
    "providers/two/device.h": "",
    "providers/two/kernels/add.c": '#include "device.h"\n',
    "tests/support.h": '#include "core/late/late.h"\n',
    "build/generated.c": '#include "tests/support.h"\n',
}


def check(root, changes):
    for name, text in (SOUND_TREE | changes).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, ROOT / "scripts/check_includes.py", root]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_sound_tree_passes(tmp_path):
    result = check(tmp_path, {})
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("source", "name", "target", "reason"),
    [
        ("core/base/a.c", '"core/early/early.h"', "core/early/early.h", "what precedes it"),
        ("core/early/a.c", '"../late/late.h"', "core/late/late.h", "what precedes it"),
        ("cli/a.c", "<core/base/base.h>", "core/base/base.h", "cli may include only"),
        ("examples/a/a.c", "<trainwright/provider.h>", "provider.h", "examples may include only"),
        ("providers/one/a.cu", "<trainwright/trainwright.h>", "trainwright.h", "providers/one may"),
        ("providers/two/a.inc", '"private.h"', "providers/one/private.h", "providers/two may"),
        ("bench/a.c", '"tests/support.h"', "tests/support.h", "only tests may include tests"),
    ],
)
def test_an_include_against_the_order_is_named(tmp_path, source, name, target, reason):
    result = check(tmp_path, {source: f"\n#  include {name}\n"})
    assert result.returncode == 1
    (problem,) = result.stderr.splitlines()
    assert problem.startswith(f"{source}:2: includes ")
    assert f"{target}, but " in problem
    assert reason in problem


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        (
            {"core/base/a.h": '#include "b.h"\n', "core/base/b.h": '#include "a.h"\n'},
            "a cycle: core/base/",
        ),
        ({"core/elsewhere/a.c": ""}, "core/elsewhere/a.c: its folder is missing from the table"),
        (
            {"docs/architecture.md": ARCHITECTURE.replace("`core/base`", "`core/base`, `gone`")},
            "lists gone, which does not exist",
        ),
        ({"docs/architecture.md": "# Architecture\n"}, "has no table of folders"),
    ],
)
def test_cycles_and_a_table_that_disagrees_with_the_tree_fail(tmp_path, changes, problem):
    result = check(tmp_path, changes)
    assert result.returncode == 1
    assert problem in result.stderr
