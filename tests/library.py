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
        self.context = context

    @contextmanager
    def batch_of(self, tensors):
        arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
        with handle("batch", "create", self.context) as batch:
            for name, array in arrays.items():
                dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
                dims = array.ctypes.shape_as(ctypes.c_int64)
                call("tw_batch_set", batch, name, dtype, array.ndim, dims, array.ctypes)
            yield batch

    def step(self, **tensors):
        loss = ctypes.c_double()
        with self.batch_of(tensors) as batch:
            call("tw_trainer_step", self.trainer, batch, ctypes.byref(loss))
        return loss.value

    def forward(self, outputs, **tensors):
        names = (ctypes.c_char_p * (len(outputs) + 1))(*(name.encode() for name in outputs))
        with self.batch_of(tensors) as batch:
            call("tw_trainer_forward", self.trainer, batch, names, None, None)

    def backward(self, **gradients):
        with self.batch_of(gradients) as batch:
            call("tw_trainer_backward", self.trainer, batch, None)

    def update(self):
        call("tw_trainer_update", self.trainer)

    def save(self, path):
        call("tw_trainer_save_model", self.trainer, str(path))
