"""The completion script, driven by keys that are typed into an interactive bash."""

import shlex

import pytest
from harness import run
from outside import attempt_tool
from reference_page import read_commands, read_options

TAB = "\t"
INSERT_ALL = "\x1b*"
# Control-T prints the line and clears it.
PRINT_LINE = "\x14"
SET_UP = r"""set -u; PS1=; source ../completion
bind -x '"\C-t": printf "%s\n" "$READLINE_LINE"; READLINE_LINE='
"""


@pytest.fixture(scope="module")
def type_lines(tmp_path_factory):
    """Types each text after `trainwright `, and returns what then follows that on each line."""
    folder = tmp_path_factory.mktemp("completion")
    (folder / "completion").write_text(run("completion").stdout)
    home = folder / "home"
    (home / "old runs").mkdir(parents=True)
    for name in ("my model.onnx", "old.csv", "données.npz", "a:b.npy", "old runs/plugin.so"):
        (home / name).touch()

    def type_lines(*texts):
        keys = "".join(f"trainwright {text}{PRINT_LINE}" for text in texts)
        (folder / "keys").write_text(f"cd; {SET_UP}{keys}exit\n", encoding="utf-8")
        # In a session of its own, bash cannot take over the terminal that runs the tests.
        bash = ("setsid", "--wait", "bash", "--norc", "--noprofile", "-i")
        variables = {"HOME": str(home), "INPUTRC": "/dev/null", "LC_ALL": "C.UTF-8", "TERM": "dumb"}
        with open(folder / "keys", "rb") as stdin:
            result = attempt_tool(*bash, stdin=stdin, HISTFILE="", **variables)
        assert "bash: " not in result.stderr.partition("source ../completion")[2]
        lines = [line.removeprefix("trainwright ") for line in result.stdout.splitlines()]
        assert len(lines) == len(texts)
        return lines

    return type_lines


def offered(type_lines, *texts):
    """For each text, the set of all words that may follow it."""
    lines = type_lines(*(text + INSERT_ALL for text in texts))
    starts = (text.rpartition(" ")[0] for text in texts)
    return [set(shlex.split(line[len(start) :])) for line, start in zip(lines, starts, strict=True)]


def test_it_offers_the_commands(type_lines):
    commands = set(read_commands())
    assert offered(type_lines, "", "help ") == [
        commands | {"help", "--help", "--version"},
        commands,
    ]


def test_it_offers_each_commands_own_flags(type_lines):
    commands, options = list(read_commands()), read_options()
    found = offered(type_lines, *(f"{command} -" for command in commands))
    for command, flags in zip(commands, found, strict=True):
        taken = [option for option in options if command in option.commands.split(", ")]
        assert flags == {"--help"}.union(*(option.spellings for option in taken)), command


def test_it_offers_the_choices_of_every_enumerated_option(type_lines):
    options = [option for option in read_options() if option.choices]
    assert options
    found = offered(type_lines, *(f"train {option.flag} " for option in options))
    assert found == [set(option.choices) for option in options]


def test_it_completes_paths_for_every_option_that_takes_one(type_lines):
    ends = {"FILE": "old.csv ", "SOURCE": "old.csv ", "DIR": "old\\ runs/"}
    options = [option for option in read_options() if option.value_name in ends]
    assert options
    starts = ["old" if option.value_name == "DIR" else "old." for option in options]
    pairs = zip(options, starts, strict=True)
    lines = type_lines(*(f"train {option.flag} {start}{TAB}" for option, start in pairs))
    assert lines == [f"train {option.flag} {ends[option.value_name]}" for option in options]


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("tr", "ain "),
        ("train m.onnx --no-sh", "uffle "),
        ("train m.onnx --loss=cr", "oss-entropy "),
        ("train m.onnx --lr_schedule cos", "ine "),
        ("train m.onnx --shuffle=f", "alse "),
        ("train my", "\\ model.onnx "),
        ("train my\\ m", "odel.onnx "),
        ("train 'my m", "odel.onnx' "),
        ("train --quiet --epochs 3 --loss=mse --input x=a:b.npy my", "\\ model.onnx "),
        ("train -- my", "\\ model.onnx "),
        ("train m.onnx --train-data=don", "nées.npz "),
        ("run m.onnx --input x=don", "nées.npz "),
        ("run m.onnx --input=x=don", "nées.npz "),
        ("run m.onnx --device ./old\\ runs/p", "lugin.so "),
        ("options > old.", "csv "),
        # Nothing fits here: a second model, a number, another command's flag, an unknown command.
        ("train m.onnx my", ""),
        ("train --epochs my", ""),
        ("eval m.onnx --epo", ""),
        ("trian --epo", ""),
    ],
)
def test_a_tab_adds(type_lines, typed, added):
    assert type_lines(typed + TAB) == [typed + added]


def test_words_after_the_cursor_do_not_count(type_lines):
    later, back = " --epochs 3", "\x02"
    keys = f"train --loss=cr{later}{back * len(later)}{TAB}"
    assert type_lines(keys) == [f"train --loss=cross-entropy{later}"]
