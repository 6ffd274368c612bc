"""Keyword arguments as the library's options."""

import ctypes
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _c
from ._errors import InvalidArgumentError

# Only the command reads these, so here they would do nothing.
_ALTERNATIVES = {
    b"train-data": "pass the data to fit",
    b"test-data": "pass the data to fit or evaluate",
    b"input": "pass the inputs to eval_step",
    b"output-dir": "eval_step returns the outputs",
    b"json": "it concerns what the command prints",
    b"quiet": "pass progress_bar=False to fit",
    b"case": "it concerns the command check-provider",
    b"world-size": "the launcher decides it",
}


def _text(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return repr(float(value))
    raise TypeError(f"{name} is a {type(value).__name__}; expected a string, number, bool or path")


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _pairs(name: str, item: Mapping[str, Any]) -> Iterator[str]:
    for key, values in item.items():
        for value in values if _is_several(values) else [values]:
            text = _text(f"{key} in {name}", value)
            if "," in text:
                raise InvalidArgumentError(f"{name}: {key} is '{text}', which holds a comma")
            yield f"{key.replace('_', '-')}={text}"


def _items(name: str, value: Any) -> list[str]:
    return [
        ",".join(_pairs(name, item)) if isinstance(item, Mapping) else _text(name, item)
        for item in (value if _is_several(value) else [value])
    ]


def _find(name: str) -> _c.OptionInfo:
    found = ctypes.POINTER(_c.OptionInfo)()
    _c.check(_c.option_find(_c.encode(name), found))
    if alternative := _ALTERNATIVES.get(found.contents.name):
        raise InvalidArgumentError(f"{name} is no option of a Trainer; {alternative}")
    return found.contents


def set_options(options: int, values: Mapping[str, Any]) -> None:
    """The others override config, and a list replaces that file's, as on the command line."""
    for name in sorted(values, key=lambda name: name != "config"):
        info, value = _find(name), values[name]
        if value is None or info.type == _c.OPTION_LIST:
            _c.check(_c.options_set(options, info.name, None))
        if value is None:
            continue
        if info.type == _c.OPTION_LIST:
            extend(options, name, _items(name, value))
        else:
            is_path = info.value_name in (b"FILE", b"DIR") or isinstance(value, os.PathLike)
            encode = _c.encode_path if is_path else _c.encode
            _c.check(_c.options_set(options, info.name, encode(_text(name, value))))


def extend(options: int, name: str, items: Iterable[str]) -> None:
    """Adds the items that a list lacks."""
    present = get(options, name)
    for item in items:
        if item not in present:
            _c.check(_c.options_set(options, _c.encode(name), _c.encode(item)))


def get(options: int, name: str) -> list[str]:
    """The items of a list, or the value of any other option if it has one."""
    items: list[str] = []
    while (item := _c.options_get(options, _c.encode(name), len(items))) is not None:
        items.append(_c.decode(item))
    return items


def label_names(options: int) -> list[str]:
    """The tensors that attached losses read. The model may have some of them as inputs too."""
    names = ["label"] if get(options, "loss") else []
    for term in get(options, "loss-term"):
        pairs = dict(pair.partition("=")[::2] for pair in term.split(","))
        if "loss" in pairs:
            names.append(pairs.get("label", "label"))
        if "positions" in pairs:
            names.append(pairs["positions"])
    return list(dict.fromkeys(names))
