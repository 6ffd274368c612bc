"""Names from a model stay text in all that is written, as other programs' parsers see it."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import assert_refused, run, run_json
from onnx.helper import make_node
from small_models import save_model
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from trainwright import Trainer, UnsupportedError

UTF8_NAMES = [
    b'say "a", b',
    b"line\nbreak\r\n=1+1",
    b"\x1b[2J\x07\x7f\xc2\x9b\ttab",
    b"100%s%n%d",
    b"=SUM(A1)",
    b"+1",
    b"-1",
    b"@a;=2+2",
    b"../up/back\\slash",
    "é模型".encode(),
]
NAMES = [*UTF8_NAMES, b"\xc3\xa9\xff", b"\xc3\xa9\xed\xa0\x80"]
TRAIN = ("train", "model.onnx", "--train-data=data.npz", "--loss=mse", "--batch-size=2")


def save_chain(names):
    """Each name is that of a weight, of the node that adds it, and with a suffix of its output."""
    stand_ins = [f"{i:x}".ljust(len(name), "~") for i, name in enumerate(names)]
    values = ["x", *(f"{each} y" for each in stand_ins)]
    nodes = [
        make_node("Add", [values[i], f"{each} w"], [values[i + 1]], name=f"{each} n")
        for i, each in enumerate(stand_ins)
    ]
    weights = {f"{each} w": np.ones(2, np.float32) for each in stand_ins}
    save_model("model.onnx", nodes, {"x": [2, 2]}, dict.fromkeys(values[:0:-1], (2, 2)), weights)
    # The onnx package takes only UTF-8.
    content = Path("model.onnx").read_bytes()
    for stand_in, name in zip(stand_ins, names, strict=True):
        content = content.replace(f"{stand_in} ".encode(), name + b" ")
    Path("model.onnx").write_bytes(content)
    np.savez("data.npz", x=np.zeros((6, 2), np.float32), label=np.zeros((6, 2), np.float32))


def in_json(name):
    return name.decode(errors="backslashreplace")


def in_a_line(name, special=""):
    def escape(match):
        return "".join(f"\\x{byte:02x}" for byte in match[0].encode())

    return re.sub(f"[\x00-\x1f\x7f-\x9f{special}]", escape, in_json(name))


def assert_printable(text):
    assert text.replace("\n", "").isprintable()


def check_log():
    with open("log.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, strict=True)
        assert header[7:] == [f"gradient_norm:{in_a_line(name, ';')} w" for name in NAMES]
        assert [len(row) for row in rows] == 3 * [len(header)]
        for delimiter in ",;\t":
            file.seek(0)
            cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
            assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def check_dump():
    (dump,) = Path("graphs").iterdir()
    text = dump.read_text(encoding="utf-8")
    assert_printable(text)
    assigned = [line.partition(" := ")[0] for line in text.splitlines() if " := " in line]
    assert sorted(assigned) == sorted(f"{in_a_line(name)} w" for name in NAMES)


def test_logs_traces_dumps_and_the_terminal(folder):
    save_chain(NAMES)
    options = ["--log-csv=log.csv", "--tensorboard=runs", "--profile-trace=trace.json", "--profile"]
    options += ["--dump-graph=dead-code", "--dump-dir=graphs", "--save-model=trained.onnx"]
    result = run(*TRAIN, *options, "--gradient-norms", "--optimizer=sgd", "--no-fusion")
    assert_printable(result.stdout + result.stderr)
    check_log()
    check_dump()

    tags = EventAccumulator("runs").Reload().Tags()["scalars"]
    assert {f"gradient_norm:{in_a_line(name)} w" for name in NAMES} <= set(tags)
    events = json.loads(Path("trace.json").read_text(encoding="utf-8"))["traceEvents"]
    assert {f"Add '{in_json(name)} n'" for name in NAMES} <= {event["name"] for event in events}

    weights = run_json("inspect", "trained.onnx")["initializers"]
    assert [weight["name"] for weight in weights] == [f"{in_json(name)} w" for name in NAMES]
    listing = run("inspect", "trained.onnx", "--loss=mse").stdout
    assert_printable(listing)
    assert all(f"{in_a_line(name)} w" in listing for name in NAMES)


def test_each_output_gets_a_file_of_its_own_inside_the_folder(folder):
    save_chain(NAMES)
    np.save("x.npy", np.zeros((2, 2), np.float32))
    before = set(folder.iterdir())
    assert_printable(run("run", "model.onnx", "--input=x=x.npy", "--output-dir=out").stdout)
    assert set(folder.iterdir()) - before == {folder / "out"}
    files = list(Path("out").iterdir())
    assert all(re.fullmatch(r"\w[\w.-]*\.npy", path.name, re.ASCII) for path in files)
    assert sorted(np.load(path)[0, 0] for path in files) == list(range(1, len(NAMES) + 1))


def test_checkpoints_and_saved_files_keep_them(folder):
    save_chain(UTF8_NAMES)
    options = ["--checkpoint-dir=checkpoints", "--resume", "--gradient-norms", "--log-csv=log.csv"]
    for steps in (1, 2):
        run(*TRAIN, *options, f"--steps={steps}", "--save-weights=weights", "--save-model=out.onnx")
    expected = {f"{name.decode()} w" for name in UTF8_NAMES}
    content = Path("weights").read_bytes()
    assert set(json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])) == expected
    assert {tensor.name for tensor in onnx.load("out.onnx").graph.initializer} == expected
    assert len(Path("log.csv").read_text(encoding="utf-8").splitlines()) == 3


@pytest.mark.parametrize("option", ["--checkpoint-dir=checkpoints", "--save-weights=weights"])
def test_a_name_that_safetensors_cannot_hold_is_refused_before_training(folder, option):
    save_chain(NAMES)
    assert not assert_refused([*TRAIN, option], r"é\xff w", "UTF-8").stdout


def test_pythons_messages_are_printable(folder):
    save_chain([b"\x1b[2J\xff"])
    expected = re.escape(r"'\x1b[2J\xff w'")
    with (
        Trainer("model.onnx", loss="mse") as trainer,
        pytest.raises(UnsupportedError, match=expected),
    ):
        trainer.save_checkpoint("checkpoint")


def test_a_name_is_not_cut_at_a_nul(folder):
    save_chain([b"a\0b"])
    assert_refused(["inspect", "model.onnx"], "NUL")
