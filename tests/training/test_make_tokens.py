"""scripts/make_tokens.py. The tests with a tokenizer are skipped without that package."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT

SCRIPT = ROOT / "scripts" / "make_tokens.py"
TEXT = "It's a naïve  test,\r\n\n  of tokens: 12 345.\n" * 20
NO_TOKENIZERS = "needs the Python package tokenizers, which comes with transformers"


def make_tokens(*arguments, status=0):
    command = [sys.executable, SCRIPT, "--output=out.bin", *arguments]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == status, result.stderr
    return result


@pytest.fixture(autouse=True)
def text_file(folder):
    Path("a.txt").write_bytes(TEXT.encode())


@pytest.fixture
def tokenizer(folder):
    tokenizers = pytest.importorskip("tokenizers", reason=NO_TOKENIZERS)
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator([TEXT], special_tokens=["<end>"], show_progress=False)
    trained.enable_truncation(8)
    trained.save("tokenizer.json")
    trained.no_truncation()
    return trained


def test_bytes():
    result = make_tokens("--bytes", "a.txt", "a.txt")
    assert np.fromfile("out.bin", "<u2").tolist() == list(TEXT.encode()) * 2
    assert "--token-type u16" in result.stdout


def test_tokenizer_with_a_separator(tokenizer):
    make_tokens("--tokenizer=tokenizer.json", "--separator=<end>", "a.txt", "a.txt")
    expected = [*tokenizer.encode(TEXT).ids, tokenizer.token_to_id("<end>")] * 2
    assert np.fromfile("out.bin", "<u2").tolist() == expected


def test_byte_order_marks_are_not_text(tokenizer):
    for path in Path("a.txt"), Path("tokenizer.json"):
        path.write_bytes("\ufeff".encode() + path.read_bytes())
    make_tokens("--tokenizer=tokenizer.json", "a.txt")
    assert np.fromfile("out.bin", "<u2").tolist() == tokenizer.encode(TEXT).ids


def test_pieces_have_the_tokens_of_the_whole_text(tokenizer):
    pieces = list(runpy.run_path(SCRIPT)["read_pieces"](Path("a.txt"), 37))
    assert max(map(len, pieces)) < 2 * 37
    found = [token for piece in pieces for token in tokenizer.encode(piece).ids]
    assert found == tokenizer.encode(TEXT).ids


def test_a_large_vocabulary_takes_u32():
    tokenizers = pytest.importorskip("tokenizers", reason=NO_TOKENIZERS)
    words = tokenizers.models.WordLevel({"a": 0, "b": 65536}, unk_token="b")
    tokenizers.Tokenizer(words).save("tokenizer.json")
    assert "--token-type u32" in make_tokens("--tokenizer=.", "a.txt").stdout
    assert np.fromfile("out.bin", "<u4").tolist() == [65536]


def test_text_that_is_not_utf8(tokenizer):
    Path("b.txt").write_bytes(b"\xff")
    assert "b.txt is not UTF-8" in make_tokens("--tokenizer=.", "b.txt", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        (["a.txt", "missing.txt"], "missing.txt"),
        (["out.bin"], "also a text"),
        (["a.txt", "--separator=<end>"], "not in the vocabulary"),
        (["a.txt", "--output=out.txt"], "must end in .bin"),
    ],
)
def test_a_failure_changes_nothing(folder, arguments, fragment):
    Path("out.bin").write_bytes(b"old")
    assert fragment in make_tokens("--bytes", *arguments, status=2).stderr
    assert Path("out.bin").read_bytes() == b"old"
    assert sorted(path.name for path in folder.iterdir()) == ["a.txt", "out.bin"]
