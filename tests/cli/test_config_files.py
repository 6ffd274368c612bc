"""Configuration files as editors and programs save them."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import assert_refused, read_weights, run

SETTINGS = {
    "train-data": "données.npz",
    "loss": "cross-entropy",
    "optimizer": "sgd",
    "learning-rate": 0.25,
    "steps": 1,
    "parameter-group": [{"match": "bias", "learning-rate": 0.5}],
}
TEXT = json.dumps(SETTINGS, indent=2, ensure_ascii=False)
TRAIN = ("train", "model.onnx", "--config=run.json", "--save-model=trained.onnx")

READABLE = {
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "crlf and tabs": TEXT.replace("\n", "\r\n").replace("  ", "\t").encode(),
    "utf-16-le": f"\ufeff{TEXT}".encode("utf-16-le"),
    "utf-16-be": f"\ufeff{TEXT}".encode("utf-16-be"),
    "whole number with a point": TEXT.replace('"steps": 1', '"steps": 1.0').encode(),
    "whole number with an exponent": TEXT.replace('"steps": 1', '"steps": 1e0').encode(),
}


@pytest.mark.parametrize("variant", READABLE)
def test_readable(classifier, variant):
    Path("data.npz").rename("données.npz")
    Path("run.json").write_bytes(READABLE[variant])
    run(*TRAIN)
    gradients = classifier.gradients(classifier.weights, slice(None))
    for name, rate in ("weight", 0.25), ("bias", 0.5):
        expected = classifier.weights[name] - rate * gradients[name]
        np.testing.assert_allclose(read_weights("trained.onnx")[name], expected, atol=1e-6)


REFUSED = {
    "windows-1252": [TEXT.encode("cp1252"), "run.json:2", "UTF-8"],
    "utf-16 without a mark": [TEXT.encode("utf-16-le"), "run.json:1", "UTF-8"],
    "utf-16 cut short": [TEXT.encode("utf-16")[:-1], "run.json", "cut short"],
    "comment": [b'{\n// later\n"steps": 1}', "run.json:2", "no comments"],
    "single quotes": [b"{'steps': 1}", "run.json:1", "double quotes"],
    "last comma": [b'{"steps": 1,\n}', "run.json:2", "remove the comma"],
    "decimal comma": [b'{"learning-rate": "0,5"}', "run.json:1", "'0,5'"],
    "letter case": [b'{"optimizer": "AdamW"}', "run.json:1", "did you mean 'adamw'"],
}


@pytest.mark.parametrize("variant", REFUSED)
def test_refused(classifier, variant):
    content, *fragments = REFUSED[variant]
    Path("run.json").write_bytes(content)
    assert_refused(TRAIN, *fragments)
