"""The C API through ctypes, for tests that feed a trainer batch by batch."""

import ctypes
from contextlib import ExitStack, contextmanager

import numpy as np
import onnx
from harness import BUILD

library = ctypes.CDLL(str(BUILD / "lib/libtrainwright.so"))
library.tw_status_message.restype = ctypes.c_char_p


def call(name, *arguments):
    """Calls a function that returns a status, and asserts its success."""
    function = getattr(library, name)
    function.restype = ctypes.c_void_p
    encoded = [each.encode() if isinstance(each, str) else each for each in arguments]
    status = ctypes.c_void_p(function(*encoded))
    assert not status, library.tw_status_message(status).decode()


@contextmanager
def handle(kind, verb, *arguments):
    created = ctypes.c_void_p()
    call(f"tw_{kind}_{verb}", *arguments, ctypes.byref(created))
    try:
        yield created
    finally:
        getattr(library, f"tw_{kind}_destroy")(created)


class Trainer(ExitStack):
    """Use it in a with statement. Options are given by name."""

    def __init__(self, path, **settings):
        super().__init__()
        context = self.enter_context(handle("context", "create", None))
        model = self.enter_context(handle("model", "load", context, str(path)))
        options = self.enter_context(handle("options", "create", context))
        for name, value in settings.items():
            call("tw_options_set", options, name, str(value))
        self.trainer = self.enter_context(handle("trainer", "create", model, options))
        self.batch = self.enter_context(handle("batch", "create", context))

    def step(self, **tensors):
        arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
        for name, array in arrays.items():
            dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            dims = array.ctypes.shape_as(ctypes.c_int64)
            call("tw_batch_set", self.batch, name, dtype, array.ndim, dims, array.ctypes)
        loss = ctypes.c_double()
        call("tw_trainer_step", self.trainer, self.batch, ctypes.byref(loss))
        return loss.value

    def save(self, path):
        call("tw_trainer_save_model", self.trainer, str(path))
