"""trainwright-bert, on the model and the baseline that tests/pytorch/small_bert.py made."""

import re
from pathlib import Path

import numpy as np
import pytest
from bert_runs import (
    BASELINE,
    CONVERGENCE_FLAGS,
    MODEL,
    SAMPLES,
    read_losses,
    run_bert,
    save_corpus,
)
from harness import read_weights

SHORT = "--train_batch_size 4 --num_train_steps 2 "


@pytest.fixture(autouse=True)
def corpus(folder):
    save_corpus()


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_convergence(precision):
    run_bert(CONVERGENCE_FLAGS + (" --use_mixed_precision=false" if precision == "f32" else ""))
    losses = read_losses("losses.csv")
    np.testing.assert_allclose(losses, read_losses(BASELINE), rtol=0, atol=1e-3)
    assert (losses[-1, 1:] < 0.9 * losses[0, 1:]).all()


@pytest.mark.parametrize(("scale", "is_skipped"), [("128", False), ("1e30", True)])
def test_a_fixed_loss_scale_applies_to_f16(scale, is_skipped):
    run_bert(SHORT + f"--use_mixed_precision --loss_scale {scale} --save_model trained.onnx")
    before, after = read_weights(MODEL), read_weights("trained.onnx")
    assert np.array_equal(before["places"], after["places"]) == is_skipped


def test_each_notice_is_given_once():
    notices = run_bert(SHORT + "--use_mixed_precision --lambda 0.01").stderr
    assert notices.count("no fast f16 arithmetic") == 1


def test_evaluation_measures_every_sample():
    flags = f"--train_batch_size {SAMPLES} --num_train_steps 1 --learning_rate 0"
    result = run_bert(f"{flags} --do_eval --test_data_dir=train")
    trained, tested = map(float, re.findall(r"total_loss ([\d.]+)", result.stdout))
    assert f"test: {SAMPLES} samples" in result.stdout
    assert tested == pytest.approx(trained, abs=1e-4)


def test_perf_mode_needs_no_data_and_reports_no_losses():
    result = run_bert(SHORT + "--mode perf --max_seq_length 8 --train_data_dir missing")
    assert result.stdout.startswith("trained on 8 samples at ")


def test_help_gives_the_defaults():
    assert re.search(r"--lambda .*\(default: 0.01\)", run_bert("--help").stdout)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--train_batch_size is required"),
        (SHORT + "--learning 0.1", "unknown flag '--learning'"),
        (SHORT + "--use_nccl false", "unknown flag 'false'"),
        (SHORT + "--use_nccl=maybe", "--use_nccl: found 'maybe', expected true or false"),
        (SHORT + "--seed", "--seed needs a value"),
        (SHORT + "--seed 4x", "--seed: found '4x', expected an integer"),
        (SHORT + "--display_loss_steps 0", "expected an integer of at least 1"),
        (SHORT + "--learning_rate 2", "expected a number from 0 to 1"),
        (SHORT + "--lambda nan", "expected a number of at least 0"),
        (SHORT + "--optimizer sgd", "found 'sgd', expected Adam|Lamb"),
        (SHORT + "--gradient_accumulation_steps 3", "found 2, expected a multiple of"),
        (SHORT + "--model_name missing", "missing.onnx"),
        (SHORT + "--train_data_dir missing", "cannot read missing"),
        (SHORT + "--do_eval", "cannot read test"),
        (SHORT + "--save_model train", "cannot write train: it is a folder"),
        (SHORT + "--save_model missing/trained.onnx", "cannot write missing/trained.onnx"),
        (SHORT + "--convergence_test_output_file missing/a.csv", "cannot write missing/a.csv"),
    ],
)
def test_mistakes_are_found_before_training(flags, message):
    Path("old.csv").write_text("kept")
    result = run_bert("--convergence_test_output_file old.csv " + flags, status=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert Path("old.csv").read_text() == "kept"


def test_a_full_disk_is_an_error():
    result = run_bert(SHORT + "--convergence_test_output_file /dev/full", status=1)
    assert "cannot write /dev/full" in result.stderr
