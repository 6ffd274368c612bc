"""The public interface is what record.txt says, and scripts/record_interface.py sees changes."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT
from outside import attempt_tool

RECORD = Path(__file__).with_name("record.txt")
BREAKS = "These break the released interface"

pytestmark = pytest.mark.skipif(sys.maxsize < 2**32, reason="the record has 64-bit layouts")


def record_interface(*arguments):
    script = ROOT / "scripts/record_interface.py"
    return attempt_tool(sys.executable, script, "--build", BUILD, *arguments)


@pytest.fixture
def copies(folder):
    """The arguments that name copies of the headers and the record in the working directory."""
    shutil.copytree(ROOT / "include", "include")
    shutil.copy(RECORD, "record.txt")
    return "--include", "include", "--record", "record.txt"


def replace(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert text.count(old) == 1, old
    Path(path).write_text(text.replace(old, new), encoding="utf-8")


def edit_header(name, old, new):
    replace(f"include/trainwright/{name}.h", old, new)


def test_the_interface_is_as_recorded():
    result = record_interface("--check")
    assert result.returncode == 0, result.stdout + result.stderr


def test_additions_fail_until_they_are_recorded(copies):
    edit_header("provider", "} tw_provider;", "    void (*later)(void);\n} tw_provider;")
    edit_header("types", "} tw_code;", "    TW_LATER = 1000,\n} tw_code;")
    edit_header("types", "#define TW_MAX_RANK", "int tw_later(bool);\n#define TW_MAX_RANK")
    replace("record.txt", "flag train --epochs\n", "")

    result = record_interface(*copies, "--check")
    assert result.returncode == 1
    assert result.stdout.startswith("Run scripts/record_interface.py")
    additions = [
        "field tw_provider.later: offset ",
        "enumerator tw_code.TW_LATER: 1000\n",
        "function tw_later: int (bool)\n",
        "flag train --epochs\n",
    ]
    for addition in additions:
        assert f"added {addition}" in result.stdout
        assert addition not in Path("record.txt").read_text()

    assert record_interface(*copies).returncode == 0
    for addition in additions:
        assert addition in Path("record.txt").read_text()


def test_breaks_are_named_and_never_recorded(copies):
    edit_header("provider", "    uint64_t traits;", "    void *early;\n    uint64_t traits;")
    edit_header("provider", "    int32_t threads;", "    int32_t threads, in_padding;")
    edit_header("provider", "} tw_layout;", "    int64_t last;\n} tw_layout;")
    edit_header("provider", "(*release)(tw_kernel *kernel)", "(*release)(tw_kernel *, int)")
    edit_header("provider_ops", "    uint32_t axes;", "    int32_t axes;")
    edit_header("provider_ops", '"wide_sum"', '"broad_sum"')
    edit_header("trainwright", "int tw_world_rank(", "long tw_world_rank(")
    edit_header("trainwright", "TW_EXPORT void tw_report_destroy(tw_report *report);", "")
    edit_header("types", "TW_BF16 = 16", "TW_BF16 = 17")
    gone = [
        "command gone",
        "flag eval --epochs",
        "choice loss gone",
        "export libtrainwright.so gone",
    ]
    record = RECORD.read_text() + "\n".join([*gone, "export libtrainwright-provider-absent.so x"])
    Path("record.txt").write_text(record)

    result = record_interface(*copies)
    assert result.returncode == 1
    assert Path("record.txt").read_text() == record
    assert result.stdout.startswith(BREAKS)
    breaks = result.stdout.partition("only additions")[0]
    for expected in [
        "inserted field tw_provider.early: offset 128, size 8, void *",
        "changed field tw_provider.traits: offset 136, size 8, uint64_t; it was offset 128",
        "inserted field tw_device_config.in_padding: offset 12",
        "inserted field tw_layout.last: offset 200, size 8, int64_t; tw_layout may not grow",
        "changed field tw_kernel_def.release: offset 40, size 8, void (*)(tw_kernel *, int)",
        "changed field tw_reduce_attributes.axes: offset 4, size 4, int32_t",
        'changed macro TW_OP_WIDE_SUM: "broad_sum"',
        "changed function tw_world_rank: long (const tw_world *); it was int (const tw_world *)",
        "removed function tw_report_destroy",
        "changed enumerator tw_dtype.TW_BF16: 17; it was 16",
        *(f"removed {name}\n" for name in gone),
    ]:
        assert expected in breaks
    assert "absent" not in result.stdout
