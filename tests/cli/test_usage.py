"""Help, flags and configuration files."""

import json
import os
import re

import pytest
from harness import ROOT, assert_refused, read_log, run
from small_models import EVAL, TRAIN

COMMANDS = ["train", "eval", "run", "inspect", "devices", "check-provider", "ops"]


def test_version():
    assert re.fullmatch(r"trainwright \d+\.\d+\.\d+\n", run("--version").stdout)


def test_overview_lists_the_commands_and_is_an_error_unless_asked_for():
    overview = run("--help").stdout
    listed = re.findall(r"^  ([\w-]+) ", overview, re.MULTILINE)
    assert listed == [*COMMANDS, "options", "manual", "completion"]
    assert run(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_the_options_that_the_reference_gives_the_command(command):
    row = r"^\| `--(?:\[no-\])?([\w-]+).*\| ([\w, -]+) \|$"
    rows = re.findall(row, run("options").stdout, re.MULTILINE)
    expected = [name for name, commands in rows if command in commands.split(", ")]

    text = run(command, "--unknown", "--help").stdout
    assert expected
    assert re.findall(r"^  --(?:\[no-\])?([\w-]+)", text, re.MULTILINE) == expected
    assert max(map(len, text.splitlines())) <= 80
    # A flag that reaches into the descriptions' column has its line to itself.
    for line in re.findall(r"^  --.*", text, re.MULTILINE):
        assert line[25:26] == " " or len(line.split()) <= 2, line
    assert run("help", command).stdout == text


def test_reference_page_is_current():
    page = (ROOT / "docs" / "options.md").read_text(encoding="utf-8")
    assert page == run("options").stdout, "run: trainwright options > docs/options.md"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "unknown command 'trian'; did you mean 'train'?"),
        (["evaluate"], "did you mean 'eval'?"),
        (["train"], "train needs a model"),
        (["train", "model.onnx"], "train needs --train-data"),
        (["eval", "model.onnx"], "eval needs --test-data"),
        (["run", "model.onnx"], "run needs --output-dir"),
        (["devices", "model.onnx"], "unexpected argument 'model.onnx'"),
        ([*TRAIN, "--", "--quiet"], "unexpected argument '--quiet'"),
        ([*TRAIN, "--learning-rat", "1"], "did you mean 'learning-rate'?"),
        ([*TRAIN, "-epochs", "1"], "flags start with two hyphens"),
        ([*TRAIN, "--epochs"], "--epochs needs a value"),
        ([*TRAIN, "--save-model", "--quiet"], "--save-model needs a value"),
        ([*TRAIN, "--save-model="], "option 'save-model': the value is empty"),
        ([*TRAIN, "--epochs", "-1"], "found -1, expected at least 1"),
        ([*TRAIN, "--no-shuffle=true"], "--no-shuffle takes no value"),
        ([*TRAIN, "--no-epochs"], "unknown option 'no-epochs'"),
        ([*TRAIN, "--json"], "--json is not an option of train; it is for eval, inspect, devices"),
        ([*EVAL, "--no-shuffle"], "--shuffle is not an option of eval; it is for train"),
        ([*TRAIN, "--momentum", "0.9"], "no effect with optimizer adamw"),
        ([*TRAIN, "--config", "absent.json"], "absent.json"),
    ],
)
def test_bad_usage(classifier, arguments, message):
    assert assert_refused(arguments, message).stdout == ""


@pytest.mark.parametrize(
    "flags",
    [
        ["--batch-size", "5", "--no-shuffle"],
        ["--batch_size=5", "--no_shuffle"],
        ["--batch-size=9", "--shuffle", "--batch-size=5", "--shuffle=false"],
    ],
)
def test_spellings_of_flags(classifier, flags):
    run(*TRAIN, *flags, "--steps", 1, "--log-csv", "log.csv")
    assert read_log("log.csv", "loss") == pytest.approx([classifier.loss(rows=slice(5))], rel=1e-5)


def test_two_hyphens_end_the_flags(classifier):
    os.rename("model.onnx", "--help")
    assert "Initializers" in run("inspect", "--", "--help").stdout


def test_flags_override_a_configuration_that_serves_several_commands(classifier, folder):
    config = {
        "train-data": ["absent.npz"],
        "test_data": "data.npz",
        "loss": "cross-entropy",
        "steps": 5,
        "learning-rate": 0.25,
        "log-csv": "log.csv",
        "json": True,
    }
    (folder / "run.json").write_text(json.dumps(config))

    run("train", "model.onnx", "--steps", 2, "--train-data", "data.npz", "--config", "run.json")
    assert read_log("log.csv", "learning_rate") == [0.25, 0.25]
    assert json.loads(run("eval", "model.onnx", "--config", "run.json").stdout)["examples"] == 24


def test_error_in_a_configuration_names_its_line(classifier, folder):
    (folder / "run.json").write_text('{\n"epochs": 1,\n"optimiser": "sgd"\n}')
    assert_refused([*TRAIN, "--config", "run.json"], "run.json:3", "did you mean 'optimizer'?")


@pytest.mark.parametrize("arguments", [["--version"], ["options"], ["devices", "--json"], EVAL])
def test_full_standard_output_is_a_failure(classifier, arguments):
    with open("/dev/full", "wb") as full:
        assert_refused(arguments, "standard output", "No space left", status=1, stdout=full)
