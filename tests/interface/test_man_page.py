"""The man page, as groff renders it."""

import shutil
import subprocess

import pytest
from harness import run
from reference_page import read_commands, read_options

pytestmark = pytest.mark.skipif(not shutil.which("groff"), reason="needs groff, from groff-base")


@pytest.fixture(scope="module")
def rendered():
    """As man shows it in 80 columns, without bold and underlining, and with every warning on."""
    return subprocess.run(
        ["groff", "-man", "-Tutf8", "-ww", "-rLL=78n", "-P-cbou"],
        input=run("manual").stdout,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )


@pytest.fixture(scope="module")
def words(rendered):
    return " ".join(rendered.stdout.split())


def test_it_renders_without_warnings_and_fits_a_terminal(rendered):
    assert rendered.stderr == ""
    assert max(map(len, rendered.stdout.splitlines())) <= 80


def test_it_names_the_version_and_every_command(words):
    assert run("--version").stdout.strip().capitalize() in words
    for name, summary in read_commands().items():
        usage = run(name, "--help").stdout.partition("Usage: ")[2].splitlines()[0]
        assert f" {usage} {summary}. " in words


def test_it_holds_every_option_in_characters_that_can_be_pasted(words):
    for option in read_options():
        default = "" if option.default in ("", "false") else f"Default: {option.default}."
        parts = (option.flag, option.value_name, option.description, default)
        assert " ".join(filter(None, parts)) + f" For {option.commands}. " in words
