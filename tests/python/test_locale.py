"""A host application whose locale has a decimal comma and Latin-1 text."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import read_log, read_weights, run
from outside import attempt_tool, run_tool

SOURCE = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
CHARACTERS = "<code_set_name> ISO-8859-1\nCHARMAP\n<U0000>..<U00FF> \\x00\nEND CHARMAP\n"
OPTIONS = {
    "loss": "cross-entropy",
    "learning-rate": 0.125,
    "beta1": 0.75,
    "parameter-group": "match=bias,learning-rate=0.25",
    "bucket-size": "1.5MiB",
    "steps": 3,
    "batch-size": 24,
    "dump-graph": "fuse",
}
HOST = r"""
import locale, sys, trainwright
locale.setlocale(locale.LC_ALL, "")
assert locale.str(0.5) == "0,5" and sys.getfilesystemencoding() == "iso8859-1"
outputs = {"log_csv": "\xe9.csv", "profile_trace": "trace.json", "dump_dir": "graphs"}
with trainwright.Trainer("model.onnx", config="run.json", **outputs) as trainer:
    trainer.fit("data.csv", progress_bar=False)
    trainer.save_checkpoint("checkpoint")
    trainer.load_checkpoint("checkpoint")
    trainer.save_as_onnx("\xe9.onnx")
    try:
        trainer.set_learning_rate(-0.5)
    except trainwright.Error as error:
        print(error)
assert locale.str(0.5) == "0,5"
"""


def compile_locale(folder):
    """Few machines have such a locale installed. Returns the variables that choose it."""
    Path("source").write_text(SOURCE)
    Path("characters").write_text(CHARACTERS)
    # Its status tells only of the categories that are left out.
    attempt_tool("localedef", "--quiet", "-c", "-f", "./characters", "-i", "./source", "./comma")
    return {"LOCPATH": str(folder), "LC_ALL": "comma"}


def test_reading_and_writing_ignore_the_hosts_locale(classifier, folder):
    table = np.column_stack([classifier.x, classifier.label])
    np.savetxt("data.csv", table, delimiter=",", header="a,b,c,d,label", comments="")
    Path("run.json").write_text(json.dumps(OPTIONS))
    outputs = ("--log-csv=expected.csv", "--save-model=expected.onnx", "--dump-dir=expected")
    run("train", "model.onnx", "--config=run.json", "--train-data=data.csv", *outputs)

    package = {name: os.environ[name] for name in ("PYTHONPATH", "TRAINWRIGHT_LIBRARY")}
    message = run_tool(sys.executable, "-c", HOST, **package, **compile_locale(folder))
    assert "is -0.5" in message
    stem = os.fsdecode(b"\xe9")
    trained = Path(f"{stem}.onnx").rename("trained.onnx")
    np.testing.assert_equal(read_weights(trained), read_weights("expected.onnx"))
    assert read_log(f"{stem}.csv", "loss") == read_log("expected.csv", "loss")
    assert read_log(f"{stem}.csv", "loss")[0] == pytest.approx(classifier.loss(), 1e-6)
    assert all(
        event["dur"] >= 0 for event in json.loads(Path("trace.json").read_text())["traceEvents"]
    )
    (dump,) = Path("graphs").iterdir()
    assert "betas 0.75 and" in dump.read_text()
    assert dump.read_text() == Path("expected", dump.name).read_text()
