"""The part of trainwright.h that the package uses, under the same names without tw_.

Handles are addresses. A function that returns a Status must have it passed to check.
"""

import ctypes
import os
import re
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from . import _library
from ._errors import ERRORS, Error

Status = int | None

MAX_RANK = 12
LOG_WARNING = 1
OPTION_LIST = 5
WEIGHTS, FIRST_MOMENTS, SECOND_MOMENTS = 0, 2, 3
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # other than a line feed


class OptionInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("group", c_char_p),
        ("help", c_char_p),
        ("value_name", c_char_p),
        ("default_value", c_char_p),
        ("choices", POINTER(c_char_p)),
        ("minimum", c_double),
        ("maximum", c_double),
        ("type", c_int),
        ("commands", ctypes.c_uint32),
    )


class Metrics(ctypes.Structure):
    _fields_ = (("examples", c_int64), ("loss", c_double), ("accuracy", c_double))


class Progress(ctypes.Structure):
    _fields_ = (
        ("event", c_int),
        ("step", c_int64),
        ("total_steps", c_int64),
        ("epoch", c_int64),
        ("total_epochs", c_int64),
        ("examples", c_int64),
        ("loss", c_double),
        ("learning_rate", c_double),
        ("seconds", c_double),
        ("test", POINTER(Metrics)),
        ("details", c_void_p),
    )


class LogLevel(c_int):
    """A handler gets a new instance with each message, which can serve as that message's key."""

    __hash__ = object.__hash__


LogHandler = ctypes.CFUNCTYPE(None, ctypes.py_object, LogLevel, c_char_p)
ProgressHandler = ctypes.CFUNCTYPE(c_bool, c_void_p, POINTER(Progress))

_loaded = _library.load()
_HANDLE = c_void_p
_OUT_HANDLE = POINTER(c_void_p)


def _declare(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    try:
        function = _loaded[f"tw_{name}"]
    except AttributeError:
        _library.fail(f"{_loaded._name} lacks tw_{name}; it is older than the package")
    function.restype = result
    function.argtypes = parameters
    return function


def _fallible(name: str, *parameters: Any) -> Callable[..., Status]:
    return _declare(name, c_void_p, *parameters)


def _destructor(name: str) -> Callable[[Any], None]:
    return _declare(f"{name}_destroy", None, _HANDLE)


def _lister(name: str) -> Callable[[Any, int], int | None]:
    return _declare(name, _HANDLE, _HANDLE, c_size_t)


version: Callable[[], bytes] = _declare("version", c_char_p)

status_code: Callable[[int], int] = _declare("status_code", c_int, _HANDLE)
status_message: Callable[[int], bytes] = _declare("status_message", c_char_p, _HANDLE)
status_destroy = _destructor("status")

context_create = _fallible("context_create", c_void_p, _OUT_HANDLE)
context_destroy = _destructor("context")
context_set_log_handler = _declare(
    "context_set_log_handler", None, _HANDLE, LogHandler, ctypes.py_object
)

option_find = _fallible("option_find", c_char_p, POINTER(POINTER(OptionInfo)))
options_create = _fallible("options_create", _HANDLE, _OUT_HANDLE)
options_destroy = _destructor("options")
options_set = _fallible("options_set", _HANDLE, c_char_p, c_char_p)
options_get: Callable[[int, bytes, int], bytes | None] = _declare(
    "options_get", c_char_p, _HANDLE, c_char_p, c_size_t
)

tensor_name: Callable[[int], bytes] = _declare("tensor_name", c_char_p, _HANDLE)
tensor_dtype: Callable[[int], int] = _declare("tensor_dtype", c_int, _HANDLE)
tensor_rank: Callable[[int], int] = _declare("tensor_rank", c_int, _HANDLE)
tensor_dims = _declare("tensor_dims", POINTER(c_int64), _HANDLE)
tensor_data: Callable[[int], int] = _declare("tensor_data", c_void_p, _HANDLE)

batch_create = _fallible("batch_create", _HANDLE, _OUT_HANDLE)
batch_destroy = _destructor("batch")
batch_set = _fallible("batch_set", _HANDLE, c_char_p, c_int, c_int, c_void_p, c_void_p)
batch_at = _lister("batch_at")

dataset_create = _fallible("dataset_create", _HANDLE, _OUT_HANDLE)
dataset_destroy = _destructor("dataset")
dataset_add = _fallible("dataset_add", _HANDLE, c_char_p)
dataset_add_tensor = _fallible("dataset_add_tensor", _HANDLE, _HANDLE)

model_load = _fallible("model_load", _HANDLE, c_char_p, _OUT_HANDLE)
model_load_memory = _fallible("model_load_memory", _HANDLE, c_char_p, c_size_t, _OUT_HANDLE)
model_destroy = _destructor("model")
model_output = _lister("model_output")

world_create = _fallible("world_create", _HANDLE, _HANDLE, _OUT_HANDLE)
world_destroy = _destructor("world")
world_rank: Callable[[int], int] = _declare("world_rank", c_int, _HANDLE)
world_size: Callable[[int], int] = _declare("world_size", c_int, _HANDLE)

trainer_create_in = _fallible("trainer_create_in", _HANDLE, _HANDLE, _HANDLE, _OUT_HANDLE)
trainer_destroy = _destructor("trainer")
trainer_input = _lister("trainer_input")
trainer_parameter = _lister("trainer_parameter")
trainer_weight = _lister("trainer_weight")
trainer_step = _fallible("trainer_step", _HANDLE, _HANDLE, POINTER(c_double))
trainer_step_outputs = _fallible("trainer_step_outputs", _HANDLE, _HANDLE, _OUT_HANDLE, c_void_p)
trainer_last_update = _declare("trainer_last_update", POINTER(Progress), _HANDLE)
trainer_update_count: Callable[[int], int] = _declare("trainer_update_count", c_int64, _HANDLE)
trainer_attempt_count: Callable[[int], int] = _declare("trainer_attempt_count", c_int64, _HANDLE)
trainer_set_learning_rate = _fallible("trainer_set_learning_rate", _HANDLE, c_double)
trainer_set_loss_scale = _fallible("trainer_set_loss_scale", _HANDLE, c_double)
trainer_get = _fallible("trainer_get", _HANDLE, c_int, c_char_p, c_void_p, c_size_t)
trainer_set = _fallible("trainer_set", _HANDLE, c_int, c_char_p, c_void_p, c_size_t)
trainer_fit = _fallible("trainer_fit", _HANDLE, _HANDLE, _HANDLE, ProgressHandler, c_void_p)
trainer_evaluate = _fallible("trainer_evaluate", _HANDLE, _HANDLE, POINTER(POINTER(Metrics)))
trainer_evaluate_batch = _fallible(
    "trainer_evaluate_batch", _HANDLE, _HANDLE, POINTER(POINTER(Metrics))
)
trainer_run_outputs = _fallible(
    "trainer_run_outputs", _HANDLE, _HANDLE, POINTER(c_char_p), _OUT_HANDLE
)
trainer_save_model = _fallible("trainer_save_model", _HANDLE, c_char_p)
trainer_save_checkpoint = _fallible("trainer_save_checkpoint", _HANDLE, c_char_p)
trainer_load_checkpoint = _fallible("trainer_load_checkpoint", _HANDLE, c_char_p)


def _refuse_null(encoded: bytes, text: object) -> bytes:
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a null character")
    return encoded


def encode(text: str) -> bytes:
    return _refuse_null(text.encode(errors="surrogateescape"), text)


def encode_path(path: str | os.PathLike[str]) -> bytes:
    """In the file system's encoding, which need not be UTF-8."""
    return _refuse_null(os.fsencode(path), path)


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def decode_message(message: bytes) -> str:
    """A model's names must not send escape sequences to the terminal that shows a message."""
    text = message.decode(errors="backslashreplace")
    return _CONTROL_CHARACTER.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def check(status: Status) -> None:
    """Consumes a status, and raises its error."""
    if status:
        error = ERRORS.get(status_code(status), Error)
        message = decode_message(status_message(status))
        status_destroy(status)
        raise error(message)


def create(function: Callable[..., Status], *arguments: Any) -> int:
    """Calls a function whose last parameter receives a handle."""
    handle = c_void_p()
    check(function(*arguments, handle))
    return handle.value or 0


def listed(lister: Callable[[Any, int], int | None], owner: Any) -> list[int]:
    """All the tensors that a function gives by index."""
    tensors: list[int] = []
    while tensor := lister(owner, len(tensors)):
        tensors.append(tensor)
    return tensors
