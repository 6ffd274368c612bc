"""The text that a language example trains on, and the text that it is tested on."""

import argparse
from collections.abc import Iterable
from pathlib import Path

DEFAULT_FOLDER = Path("/usr/share/games/fortunes")
DEFAULT_TOPICS = ("computers", "education", "literature", "science", "wisdom")
HELD_OUT_SHARE = 0.1


def add_text_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--train",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="text in UTF-8; default: sayings from Debian's package fortunes",
    )
    parser.add_argument(
        "--test",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="default: the last tenth of each training file, which is then not trained on",
    )


def default_files() -> list[Path]:
    files = [DEFAULT_FOLDER / topic for topic in DEFAULT_TOPICS]
    for file in files:
        if not file.is_file():
            raise SystemExit(
                f"error: {file} is missing; install the package fortunes, or give --train"
            )
    return files


def read_lines(files: Iterable[Path]) -> list[str]:
    lines = []
    for file in files:
        try:
            lines += file.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise SystemExit(f"error: cannot read {file}: {error}") from None
    # In the default text, a lone % separates the sayings.
    return [line for line in lines if line.strip() not in ("", "%")]


def read_text(flags: argparse.Namespace) -> tuple[list[str], list[str]]:
    """The lines to train on and the lines to test on, without the empty ones."""
    files = flags.train or default_files()
    if flags.test:
        return read_lines(files), read_lines(flags.test)
    train, test = [], []
    for file in files:
        lines = read_lines([file])
        cut = round(len(lines) * (1 - HELD_OUT_SHARE))
        train += lines[:cut]
        test += lines[cut:]
    return train, test
