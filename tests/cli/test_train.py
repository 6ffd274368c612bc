"""The course of training: its length, its order, and what it reports."""

import re

import numpy as np
import pytest
from harness import assert_refused, read_log, read_weights, run, run_json
from small_models import EVAL, TRAIN, Classifier

LOGGED = (*TRAIN, "--log-csv", "log.csv")


@pytest.mark.parametrize(
    ("flags", "epochs"),
    [
        ([], [1, 1, 1]),
        (["--epochs", 2], [1, 1, 1, 2, 2, 2]),
        (["--steps", 4], [1, 1, 1, 2]),
        (["--steps", 2, "--epochs", 2], [1, 1]),
        (["--steps", 9, "--epochs", 1], [1, 1, 1]),
    ],
)
def test_length_of_training(classifier, folder, flags, epochs):
    result = run(*LOGGED, "--batch-size", 10, *flags)
    header = (folder / "log.csv").read_text().splitlines()[0]
    assert header == "step,loss,learning_rate,seconds,epoch,examples,gradient_norm"
    assert read_log("log.csv", "epoch") == epochs
    assert read_log("log.csv", "step") == list(range(1, len(epochs) + 1))
    assert read_log("log.csv", "examples") == [10, 10, 4, 10, 10, 4][: len(epochs)]
    assert set(read_log("log.csv", "learning_rate")) == {1e-3}
    assert min(read_log("log.csv", "seconds")) >= 0
    assert len(result.stdout.splitlines()) == epochs[-1]


def test_default_batch_size(folder):
    Classifier.save(examples=40)
    run(*LOGGED)
    assert read_log("log.csv", "examples") == [32, 8]


def test_epoch_lines_give_the_saved_models_metrics(classifier):
    flags = ["--test-data", "data.npz", "--epochs", 20, "--learning-rate", 0.1, "--batch-size", 10]
    lines = run(*LOGGED, *flags, "--save-model", "out.onnx").stdout.splitlines()
    pattern = r"epoch 20/20: train loss (\S+), test loss (\S+), test accuracy (\S+)% \(\S+ s\)"
    train_loss, test_loss, percent = map(float, re.fullmatch(pattern, lines[-1]).groups())

    trained = read_weights("out.onnx")
    last_losses = read_log("log.csv", "loss")[-3:]
    assert train_loss == pytest.approx(np.average(last_losses, weights=[10, 10, 4]), rel=1e-4)
    assert test_loss == pytest.approx(classifier.loss(trained), rel=1e-4)
    assert percent == pytest.approx(100 * classifier.accuracy(trained), abs=0.01)
    assert test_loss < classifier.loss() / 4


def test_equal_seeds_give_equal_bits(classifier, folder):
    def train(seed):
        run(*TRAIN, "--batch-size", 5, "--epochs", 2, "--seed", seed, "--save-model", "out.onnx")
        return (folder / "out.onnx").read_bytes()

    assert train(7) == train(7) != train(8)


def test_each_seed_and_epoch_has_its_own_order_of_all_examples(classifier):
    count = len(classifier.x)
    losses = np.array([classifier.loss(rows=[row]) for row in range(count)])

    def orders(*flags):
        run(*LOGGED, "--batch-size", 1, "--epochs", 2, "--learning-rate", 0, *flags)
        rows = [int(np.abs(losses - loss).argmin()) for loss in read_log("log.csv", "loss")]
        return tuple(rows[:count]), tuple(rows[count:])

    in_file = tuple(range(count))
    assert orders("--no-shuffle") == (in_file, in_file)
    shuffled = {*orders("--seed", 1), *orders("--seed", 2)}
    assert len(shuffled - {in_file}) == 4
    assert {tuple(sorted(order)) for order in shuffled} == {in_file}


def test_fixed_batch_leaves_out_a_short_batch_with_a_notice(folder):
    Classifier.save(examples=23, batch=5)
    assert re.search(r"^trainwright: notice: .*\b3\b", run(*LOGGED).stderr, re.MULTILINE)
    assert read_log("log.csv", "examples") == [5, 5, 5, 5]


@pytest.mark.parametrize("examples", [3, 20, 23])
def test_fixed_batch_evaluates_every_example(folder, examples):
    fixed = Classifier.save(examples=examples, batch=5)
    expected = {"loss": fixed.loss(), "examples": examples, "accuracy": fixed.accuracy()}
    assert run_json(*EVAL) == pytest.approx(expected, rel=1e-5)


def test_fixed_batch_needs_one_whole_batch(folder):
    Classifier.save(examples=3, batch=5)
    assert_refused(TRAIN, "3", "5")


def test_bytes_are_normalised(classifier):
    pixels = np.random.default_rng(1).integers(256, size=classifier.x.shape, dtype=np.uint8)
    np.save("x.npy", pixels)
    np.save("label.npy", classifier.label.astype(np.uint8))
    sources = ["--train-data", "x=x.npy", "--train-data", "label=label.npy"]
    flags = ["--loss", "cross-entropy", "--normalize", "0.5,0.25", "--log-csv", "log.csv"]
    run("train", "model.onnx", *sources, *flags)

    classifier.x = (pixels / 255 - 0.5) / 0.25
    assert read_log("log.csv", "loss") == pytest.approx([classifier.loss()], rel=1e-5)


def test_quiet_drops_progress_and_notices_but_not_results(classifier):
    np.savez("data.npz", x=classifier.x, label=classifier.label, spare=classifier.label)
    lines = run(*TRAIN).stderr.splitlines()
    assert any(line.startswith("trainwright: notice: ") and "spare" in line for line in lines)
    assert any(line.startswith("epoch 1/1  step 1/1  loss ") for line in lines)
    assert "".join(lines).isprintable()

    quiet = run(*TRAIN, "--quiet")
    assert quiet.stderr == ""
    assert quiet.stdout.startswith("epoch 1/1: train loss ")
