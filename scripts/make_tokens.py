#!/usr/bin/env python3
"""Turns UTF-8 text into a flat token file, for `trainwright train --train-data FILE.bin`.

Needs numpy and, except with --bytes, the tokenizers package.
"""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

PIECE_SIZE = 1 << 20
# Tokenizers keep a lone space with the next word, so text that is cut before one keeps its tokens.
UP_TO_LAST_WORD_GAP = re.compile(r".*\S(?= \S)", re.DOTALL)
UP_TO_LAST_LINE_END = re.compile(r".*\S\n(?=\S)", re.DOTALL)
TOKEN_TYPES = {"u16": "<u2", "u32": "<u4"}


class InputError(Exception):
    """A fault in the arguments or the files, to be shown without a traceback."""


@dataclass
class Encoder:
    vocabulary_size: int
    encode_file: Callable[[Path], Iterator[list[int]]]
    find_token: Callable[[str], int | None]

    @property
    def token_type(self) -> str:
        return "u16" if self.vocabulary_size <= 1 << 16 else "u32"


def read_pieces(path: Path, size: int = PIECE_SIZE) -> Iterator[str]:
    """The text in pieces of about this size, cut between words or lines if it has any."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        text = file.read(size)
        while more := file.read(size):
            match = UP_TO_LAST_WORD_GAP.match(text) or UP_TO_LAST_LINE_END.match(text)
            end = match.end() if match else len(text)
            yield text[:end]
            text = text[end:] + more
        yield text


def byte_encoder() -> Encoder:
    def encode_file(path: Path) -> Iterator[list[int]]:
        with path.open("rb") as file:
            while piece := file.read(PIECE_SIZE):
                yield list(piece)

    return Encoder(256, encode_file, lambda _: None)


def tokenizer_encoder(source: str) -> Encoder:
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        raise InputError("--tokenizer needs `pip install tokenizers`; --bytes does not") from error

    path = Path(source) / "tokenizer.json" if Path(source).is_dir() else Path(source)
    is_local = path.exists() or path.suffix == ".json"
    try:
        if is_local:
            tokenizer = Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
        else:
            tokenizer = Tokenizer.from_pretrained(source)
    except Exception as error:  # The package raises nothing narrower.
        raise InputError(f"cannot load the tokenizer {source}: {error}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()

    def encode_file(path: Path) -> Iterator[list[int]]:
        for piece in read_pieces(path):
            yield tokenizer.encode(piece, add_special_tokens=False).ids

    return Encoder(max(tokenizer.get_vocab().values()) + 1, encode_file, tokenizer.token_to_id)


def encode_files(encoder: Encoder, paths: list[Path], separator: str | None) -> Iterator[list[int]]:
    separator_id = None if separator is None else encoder.find_token(separator)
    if separator is not None and separator_id is None:
        raise InputError(f"the separator {separator} is not in the vocabulary")
    for path in paths:
        try:
            yield from encoder.encode_file(path)
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text: {error.reason}") from error
        if separator_id is not None:
            yield [separator_id]


def write_tokens(path: Path, pieces: Iterable[list[int]], token_type: str) -> int:
    """Returns how many there were. An existing file is replaced only by a complete one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    count = 0
    try:
        with partial.open("wb") as file:
            for piece in pieces:
                file.write(np.array(piece, TOKEN_TYPES[token_type]).tobytes())
                count += len(piece)
            file.flush()
            os.fsync(file.fileno())
        if count == 0:
            raise InputError("the text has no tokens")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return count


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+", type=Path, metavar="TEXT", help="files, in order")
    parser.add_argument("--output", required=True, type=Path, metavar="FILE.bin")
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--tokenizer", help="a Hugging Face name, a tokenizer.json, or its folder")
    kind.add_argument("--bytes", action="store_true", help="make each byte a token")
    parser.add_argument("--separator", metavar="TOKEN", help="a token to put after each file")

    arguments = parser.parse_args()
    if arguments.output.suffix.lower() != ".bin":
        parser.error(f"the output {arguments.output} must end in .bin to be read as tokens")
    if arguments.output.resolve() in [text.resolve() for text in arguments.texts]:
        parser.error(f"the output {arguments.output} is also a text to read")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    try:
        encoder = byte_encoder() if arguments.bytes else tokenizer_encoder(arguments.tokenizer)
        pieces = encode_files(encoder, arguments.texts, arguments.separator)
        count = write_tokens(arguments.output, pieces, encoder.token_type)
    except (InputError, OSError) as error:
        print(f"{Path(__file__).name}: error: {error}", file=sys.stderr)
        return 2
    print(f"{arguments.output}: {count} tokens; train with --token-type {encoder.token_type}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
