"""A resumed run equals an unbroken one, and says so when it cannot."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import assert_refused, read_log, read_weights, run
from resumable import (
    BASE,
    arguments,
    assert_close,
    checkpoint,
    contents,
    listing,
    manifest,
    save_network,
    tensors,
    train,
)
from safetensors.numpy import load_file

pytestmark = pytest.mark.usefixtures("folder")

VERSION_1 = Path(__file__).parent / "version1"
SCHEDULE = ("--lr-schedule=cosine", "--warmup-ratio=0.4")
OVERFLOWING = ("--precision=f16", "--initial-loss-scale=1e6", "--loss-scale-window=3")


@pytest.mark.parametrize("step", [7, 10], ids=["within an epoch", "between epochs"])
@pytest.mark.parametrize(
    "flags",
    [
        ("--standardize",),
        ("--precision=bf16", "--optimizer=lamb"),
        OVERFLOWING,
        ("--optimizer=sgd", "--momentum=0.9", "--gradient-accumulation-steps=2", "--batch-size=2"),
    ],
    ids=["standardized adamw", "bf16 lamb", "f16 with skips", "accumulated sgd"],
)
def test_resumed_run_has_the_same_bits(step, flags):
    save_network()
    flags = (*flags, *SCHEDULE)
    train("whole", 20, *flags, f"--checkpoint-every={step}", "--log-csv=whole.csv")
    shutil.copytree(checkpoint("whole", step), checkpoint("resumed", step))
    messages = train("resumed", 20, *flags, "--resume", "--log-csv=resumed.csv")

    assert f"resuming after step {step}" in messages
    assert "will differ" not in messages
    assert contents(checkpoint("resumed", 20)) == contents(checkpoint("whole", 20))
    for column in ("step", "loss", "learning_rate", "epoch"):
        assert read_log("resumed.csv", column) == read_log("whole.csv", column)[step:]
    counters = manifest(checkpoint("whole", step))["training"]["counters"]
    assert (counters["attempts"] > step) == (OVERFLOWING[0] in flags)


def test_more_steps_continue_the_log_without_rows_beyond_the_checkpoint():
    save_network()
    train("whole", 20, "--log-csv=whole.csv")
    assert "starts afresh" in train("a/b", 9, "--resume", "--checkpoint-every=7", "--log-csv=log")
    shutil.rmtree(checkpoint("a/b", 9))
    with open("log", "a") as log:
        log.write("1")
    assert "warning" not in train("a/b", 20, "--resume", "--log-csv=log")
    assert contents(checkpoint("a/b", 20)) == contents(checkpoint("whole", 20))
    for column in ("step", "loss"):
        assert read_log("log", column) == read_log("whole.csv", column)

    assert "nothing is left" in train("a/b", 20, "--resume", "--log-csv=log")
    assert read_log("log", "step") == list(range(1, 21))


def test_log_with_other_columns_is_spared():
    save_network()
    train("run", 2)
    Path("log").write_text("a,b\n")
    assert_refused(arguments("run", 4, "--resume", "--log-csv=log"), "columns")
    assert Path("log").read_text() == "a,b\n"


@pytest.mark.parametrize(
    "flags", [("--device=reference",), ("--batch-size=2", "--gradient-accumulation-steps=2")]
)
def test_another_device_or_split_of_the_batch_goes_on(flags):
    save_network(plain=len(flags) > 1)
    train("whole", 12, "--device=cpu")
    train("run", 7, "--device=cpu")
    assert "warning" not in train("run", 12, "--resume", *flags)
    assert_close(checkpoint("run", 12), checkpoint("whole", 12))


def test_changed_settings_apply_and_are_named():
    save_network()
    train("run", 2, "--warmup-ratio=0.1")
    changes = ("--learning-rate=0.25", "--batch-size=3", "--warmup-ratio=1e-1")
    messages = train("run", 3, "--resume", *changes, "--log-csv=log")
    assert "learning-rate is 0.25, but was 0.05" in messages
    assert "global batch size is 3, but was 4" in messages
    assert "length of the schedule is 3, but was 2" in messages
    assert "warmup-ratio" not in messages
    assert read_log("log", "learning_rate") == [0.25]


def test_weights_can_be_unfrozen_and_frozen():
    save_network()
    train("run", 2, "--freeze=first")
    assert not any(name.startswith("first") for name in tensors(checkpoint("run", 2)))

    train("run", 3, "--resume")
    thawed = tensors(checkpoint("run", 3))
    assert (thawed["first"] != read_weights("model.onnx")["first"]).all()
    # Fresh moments hold a tenth of one gradient, and a thousandth of its square.
    np.testing.assert_allclose(thawed["first.moment2"], thawed["first.moment1"] ** 2 / 10, 1e-3)

    train("run", 5, "--resume", "--freeze=first")
    frozen = tensors(checkpoint("run", 5))
    np.testing.assert_array_equal(frozen["first"], thawed["first"])
    assert "first.moment1" not in frozen


def test_only_the_last_checkpoints_are_kept():
    save_network()
    Path("run/step-1").mkdir(parents=True)
    train("run", 7, "--checkpoint-every=2", "--keep-checkpoints=2")
    assert listing("run") == ["step-00000006", "step-00000007", "step-1"]


def test_unusable_folder_is_refused_before_training():
    save_network()
    train("run", 1)
    assert_refused(arguments("run", 2, "--log-csv=log"), "already holds checkpoints", "resume")
    assert_refused(arguments("data.npz/run", 2, "--log-csv=log"), "checkpoint-dir", "data.npz")
    for flag in ("--resume", "--checkpoint-every=1"):
        assert_refused((*BASE, flag, "--log-csv=log"), "needs checkpoint-dir")
    assert listing("run") == ["step-00000001"]
    assert not Path("log").exists()


def test_version_1_fixture_is_unchanged():
    """It stands for the checkpoints that users have, so it must never be made anew."""
    files = sorted(path for path in VERSION_1.rglob("*") if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    assert digest == "948764df7fe1f147832b20d1ece01de8c87bf972ebd05a509358db940ba05996"


def test_version_1_gives_its_weights_exactly():
    shutil.copytree(VERSION_1, ".", dirs_exist_ok=True)
    train("run", 7, "--resume", "--save-weights=loaded.safetensors")
    kept = load_file(checkpoint(VERSION_1 / "run", 7) / "weights.safetensors")
    np.testing.assert_equal(load_file("loaded.safetensors"), kept)


def test_version_1_resumes():
    shutil.copytree(VERSION_1, ".", dirs_exist_ok=True)
    run(*arguments("whole", 12))
    messages = train("run", 12, "--resume")
    assert "resuming after step 7" in messages
    assert "warning" not in messages
    assert_close(checkpoint("run", 12), checkpoint("whole", 12))
