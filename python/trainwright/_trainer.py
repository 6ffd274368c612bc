"""The Trainer."""

import contextlib
import ctypes
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, overload

from numpy.typing import NDArray

from . import _c, _fit, _inputs, _options, _tensors, _weights
from ._context import Context
from ._errors import InvalidArgumentError, NotFoundError
from ._progress import Metrics, Progress, ProgressBar, read_metrics, read_progress

if TYPE_CHECKING:
    from ._module import ModuleLink

FilePath = str | os.PathLike[str]
_Setter = Callable[[int, float], _c.Status]


def _is_instance(value: object, package: str, class_name: str) -> bool:
    """Imports nothing: an object's package has been imported by whoever made it."""
    return package in sys.modules and isinstance(value, getattr(sys.modules[package], class_name))


class Trainer:
    """One copy of a model's weights and optimizer state, on the chosen devices.

    model is the path of an ONNX file, its bytes, an onnx.ModelProto, or a torch.nn.Module. The
    other named arguments say how a module is exported, which happens at once if there are
    example_inputs, and otherwise at the first step. With loss_fn, the last input is the label, and
    the loss is loss_fn(module(other inputs), label). options are the command's, with _ for -.

    Calls from several threads take turns. Under mpirun, the processes train together.
    """

    def __init__(
        self,
        model: Any,
        loss_fn: Callable[[Any, Any], Any] | None = None,
        *,
        example_inputs: Any = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        dynamic_axes: Mapping[str, Any] | None = None,
        opset_version: int | None = None,
        postprocess: Callable[[Any], Any] | None = None,
        **options: Any,
    ) -> None:
        self._context = context = Context()
        self._lock = context.lock
        self._is_fitting = False
        self._handle = 0  # until there is a model
        self._module: ModuleLink | None = None
        self._settings: list[tuple[_Setter, float]] = []  # that wait for the model
        self._batch = 0
        self._batch_names: tuple[str, ...] | None = None
        self._attempts_before_step = -1
        self._loss = ctypes.c_double()

        export = {
            "loss_fn": loss_fn,
            "input_names": input_names,
            "output_names": output_names,
            "dynamic_axes": dynamic_axes,
            "opset_version": opset_version,
            "postprocess": postprocess,
        }
        try:
            self._options = context.own(_c.options_destroy, _c.options_create, context.handle)
            _options.set_options(self._options, options)
            self._world = context.own(
                _c.world_destroy, _c.world_create, context.handle, self._options
            )
            self._rank, self._world_size = _c.world_rank(self._world), _c.world_size(self._world)
            if _is_instance(model, "torch.nn", "Module"):
                self._link(model, export, example_inputs)
            else:
                for name, value in {**export, "example_inputs": example_inputs}.items():
                    if value is not None:
                        raise TypeError(f"{name} is only for a torch.nn.Module")
                self._open(model)
            context.deliver_messages()
        except BaseException:
            context.close()
            raise

    # ---- Setting up and closing ----

    def _link(self, module: Any, export: dict[str, Any], example_inputs: Any) -> None:
        if importlib.util.find_spec("onnx") is None:
            raise ImportError(
                "PyTorch needs onnx to export a module: pip install onnx", name="onnx"
            )
        from ._export import ExportSettings
        from ._module import ModuleLink

        settings = ExportSettings(label_names=_options.label_names(self._options), **export)
        self._module = ModuleLink(module, settings)
        if example_inputs is not None:
            self._export(self._module, *_inputs.unwrap([example_inputs], {}))

    def _export(
        self, module: "ModuleLink", positional: Sequence[Any], named: Mapping[str, Any]
    ) -> None:
        # The library maps the files, so they need no names once it has loaded them.
        with tempfile.TemporaryDirectory(prefix="trainwright-") as folder:
            path = Path(folder, "module.onnx")
            exported = module.export(positional, named, path)
            for name, items in exported.options.items():
                _options.extend(self._options, name, items)
            self._open(path, exported.input_names)

    def _load(self, model: Any) -> contextlib.AbstractContextManager[int]:
        context = self._context
        if _is_instance(model, "onnx", "ModelProto"):
            model = model.SerializeToString()
        if isinstance(model, bytes | bytearray | memoryview):
            content = bytes(model)
            return context.temporary(
                _c.model_destroy, _c.model_load_memory, context.handle, content, len(content)
            )
        if isinstance(model, str | os.PathLike):
            path = _c.encode_path(model)
            return context.temporary(_c.model_destroy, _c.model_load, context.handle, path)
        raise TypeError(
            f"the model is a {type(model).__name__}; expected a path, bytes, an onnx.ModelProto or"
            " a torch.nn.Module"
        )

    def _open(self, source: Any, first_input_names: Sequence[str] = ()) -> None:
        """first_input_names are a module's, of which the export may have dropped unused ones."""
        with self._load(source) as model:
            trainer = self._context.own(
                _c.trainer_destroy, _c.trainer_create_in, self._world, model, self._options
            )
            self._output_names = tuple(map(_tensors.name_of, _c.listed(_c.model_output, model)))
        taken = list(map(_tensors.name_of, _c.listed(_c.trainer_input, trainer)))
        self._unused_inputs = set(first_input_names) - set(taken)
        self._input_names = tuple(dict.fromkeys([*first_input_names, *taken]))
        self._encoded_names = {name: _c.encode(name) for name in self._input_names}
        self._weights = _weights.Weights(trainer)
        self._handle = trainer
        while self._settings:
            self._set(*self._settings.pop(0))

    def _require_open(self) -> None:
        if self._context.is_closed:
            raise InvalidArgumentError("the trainer is closed")

    def _require_model(self) -> int:
        self._require_open()
        if not self._handle:
            raise InvalidArgumentError(
                "the module has not been exported yet; give example_inputs, or take a step first"
            )
        return self._handle

    def close(self) -> None:
        """Frees the trainer's memory now rather than when it is collected."""
        # A callback or a signal handler would pull the handles from under the call that it is in.
        if self._lock._is_owned():  # type: ignore[attr-defined]
            raise InvalidArgumentError("cannot close the trainer during one of its own calls")
        with self._lock:
            self._context.close()

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, exception_type: object, *_exception: object) -> None:
        with self._lock:
            if exception_type and self._world_size > 1 and not self._context.is_closed:
                # If the exception ends this rank, its world must be left for the launcher to see.
                self._context.close_at_exit()
                if self._handle:
                    self._context.release(self._handle)
        if not self._context.is_closed:
            self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Trainer cannot be pickled or copied; use save_checkpoint or state_dict")

    # ---- Facts ----

    @property
    def rank(self) -> int:
        """This process's number among those that train together, from 0."""
        return self._rank

    @property
    def world_size(self) -> int:
        """The number of processes that train together."""
        return self._world_size

    @property
    def input_names(self) -> tuple[str, ...]:
        """In the order of positional inputs: the model's, and then any attached loss's labels."""
        self._require_model()
        return self._input_names

    @property
    def output_names(self) -> tuple[str, ...]:
        self._require_model()
        return self._output_names

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The parameters that are not frozen. A tied one appears once."""
        self._require_model()
        return self._weights.parameter_names

    @property
    def update_count(self) -> int:
        """The updates so far, with those of a loaded checkpoint and without skipped ones."""
        with self._lock:
            self._require_open()
            return _c.trainer_update_count(self._handle)

    @property
    def last_update(self) -> Progress | None:
        """The update or skip that the latest train_step ended in; None if it only accumulated."""
        with self._lock:
            self._require_open()
            if _c.trainer_attempt_count(self._handle) == self._attempts_before_step:
                return None
            progress = _c.trainer_last_update(self._handle)
            return read_progress(progress.contents) if progress else None

    # ---- Steps ----

    def _fill_batch(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[object]:
        """Returns what the batch borrows."""
        positional, named = _inputs.unwrap(positional, named)
        self._require_open()
        if self._module and not self._handle:
            self._export(self._module, positional, named)
        inputs = _inputs.by_name(self._input_names, positional, named)

        # An input that is left out must not linger from an earlier step, whose arrays are gone.
        names = tuple(inputs)
        if names != self._batch_names:
            context, old_batch = self._context, self._batch
            self._batch = context.own(_c.batch_destroy, _c.batch_create, context.handle)
            self._batch_names = names
            if old_batch:
                context.release(old_batch)
        batch, encoded_names = self._batch, self._encoded_names
        return [_tensors.lend(batch, encoded_names[name], value) for name, value in inputs.items()]

    def _chosen(self, outputs: Sequence[str]) -> Sequence[str]:
        if isinstance(outputs, str):
            raise TypeError(f"outputs is the string '{outputs}'; expected a list of names")
        names = list(outputs)
        for name in names:
            if name not in self._output_names:
                raise NotFoundError(f"no output '{name}'; the model has {list(self._output_names)}")
        return names

    @staticmethod
    def _copy_outputs(results: int, names: Sequence[str], lent: list[object]) -> dict[str, Any]:
        as_torch = any(map(_tensors.is_torch, lent))
        found = {_tensors.name_of(tensor): tensor for tensor in _c.listed(_c.batch_at, results)}
        return {name: _tensors.copy_of(found[name], as_torch) for name in names}

    @overload
    def train_step(self, /, *inputs: Any, outputs: None = None, **named_inputs: Any) -> float: ...

    @overload
    def train_step(
        self, /, *inputs: Any, outputs: Sequence[str], **named_inputs: Any
    ) -> dict[str, Any]: ...

    def train_step(
        self, /, *inputs: Any, outputs: Sequence[str] | None = None, **named_inputs: Any
    ) -> float | dict[str, Any]:
        """Makes one update, or with gradient_accumulation_steps takes one of its batches.

        Inputs are given by position, by keyword, or as one list or dict. Returns the batch's loss,
        or else copies of the named outputs, from before the update.
        """
        with self._lock:
            lent = self._fill_batch(inputs, named_inputs)
            if self._module:
                self._module.check_mode()
            trainer = self._handle
            self._attempts_before_step = _c.trainer_attempt_count(trainer)
            if outputs is None:
                self._context.check(_c.trainer_step(trainer, self._batch, self._loss))
                return self._loss.value
            names, results = self._chosen(outputs), ctypes.c_void_p()
            try:
                _c.check(_c.trainer_step_outputs(trainer, self._batch, results, None))
                return self._copy_outputs(results.value or 0, names, lent)
            finally:
                self._context.deliver_messages()

    @overload
    def eval_step(self, /, *inputs: Any, outputs: None = None, **named_inputs: Any) -> float: ...

    @overload
    def eval_step(
        self, /, *inputs: Any, outputs: Sequence[str], **named_inputs: Any
    ) -> dict[str, Any]: ...

    def eval_step(
        self, /, *inputs: Any, outputs: Sequence[str] | None = None, **named_inputs: Any
    ) -> float | dict[str, Any]:
        """Like train_step, but a forward pass in evaluation mode that changes nothing.

        Inputs that the named outputs do not need, such as labels, may be left out.
        """
        with self._lock:
            lent = self._fill_batch(inputs, named_inputs)
            try:
                if outputs is None:
                    metrics = ctypes.POINTER(_c.Metrics)()
                    _c.check(_c.trainer_evaluate_batch(self._handle, self._batch, metrics))
                    return read_metrics(metrics.contents).loss
                names = self._chosen(outputs)
                encoded = (ctypes.c_char_p * (len(names) + 1))(*map(_c.encode, names))
                results = _c.create(_c.trainer_run_outputs, self._handle, self._batch, encoded)
                return self._copy_outputs(results, names, lent)
            finally:
                self._context.deliver_messages()

    def _set(self, setter: _Setter, value: float) -> None:
        with self._lock:
            self._require_open()
            if self._handle:
                _c.check(setter(self._handle, float(value)))
            else:
                self._settings.append((setter, float(value)))

    def set_learning_rate(self, rate: float) -> None:
        """Replaces the learning_rate option from the next update on. A schedule still scales it."""
        self._set(_c.trainer_set_learning_rate, rate)

    def set_loss_scale(self, scale: float) -> None:
        """Replaces the loss scale, which the loss_scale option must have turned on."""
        self._set(_c.trainer_set_loss_scale, scale)

    # ---- Whole data sets ----

    def _open_dataset(self, data: _fit.Data) -> contextlib.AbstractContextManager[int]:
        self._require_open()
        if self._module and not self._handle and _fit.sources_of(data) is None:
            # Two examples, since tracing takes an axis of size 1 for one that is broadcast.
            positional, named = _fit.arrays_of(data)
            named = {name: array[:2] for name, array in named.items()}
            self._export(self._module, [array[:2] for array in positional], named)
        return _fit.open_dataset(self._context, self.input_names, self._unused_inputs, data)

    def fit(
        self,
        train_data: _fit.Data,
        test_data: _fit.Data = None,
        *,
        callback: _fit.Callback | None = None,
        progress_bar: bool | None = None,
    ) -> list[Progress]:
        """Trains up to the epochs or steps in the options, and returns each epoch's end.

        Data is a tuple or dict of arrays whose axis 0 counts examples, or one or more paths.
        callback hears of each update, skip and epoch, and stops training by returning False.
        progress_bar=None draws the bar only on a terminal, and False omits the epochs' lines too.
        """
        with self._lock, contextlib.ExitStack() as datasets:
            if self._is_fitting:
                raise InvalidArgumentError("cannot call fit during fit")
            train = datasets.enter_context(self._open_dataset(train_data))
            if self._module:
                self._module.check_mode()
            test = None
            if test_data is not None:
                test = datasets.enter_context(self._open_dataset(test_data))
            bar = None
            if progress_bar is not False and self._rank == 0 and sys.stderr:
                bar = ProgressBar(sys.stderr, redraws=progress_bar or sys.stderr.isatty())
            try:
                self._is_fitting = True
                return _fit.Watcher(self._context, callback, bar).fit(self._handle, train, test)
            finally:
                self._is_fitting = False

    def evaluate(self, data: _fit.Data) -> Metrics:
        """Measures every example once, in evaluation mode. Data is given as to fit."""
        with self._lock, self._open_dataset(data) as dataset:
            metrics = ctypes.POINTER(_c.Metrics)()
            try:
                _c.check(_c.trainer_evaluate(self._handle, dataset, metrics))
                return read_metrics(metrics.contents)
            finally:
                self._context.deliver_messages()

    # ---- State ----

    def _weights_if_exported(self) -> _weights.Weights | None:
        self._require_open()
        return self._weights if self._handle else None

    def state_dict(self) -> dict[str, Any]:
        """Copies of the weights: NumPy arrays by their ONNX names, or a module's own state dict."""
        with self._lock:
            if self._module:
                return self._module.state_dict(self._weights_if_exported())
            self._require_model()
            return {name: self._weights.read(name) for name in self._weights.descriptions}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Replaces the weights, and leaves the optimizer as it is. A bad state changes nothing.

        Unless strict, missing and unknown names are passed over.
        """
        with self._lock:
            if self._module:
                self._module.load_state_dict(self._weights_if_exported(), state, strict)
                return
            self._require_model()
            known = self._weights.descriptions
            if strict:
                _weights.check_keys(state, known)
            self._weights.write({name: state[name] for name in known if name in state})

    def optimizer_state(self) -> dict[str, dict[str, NDArray[Any]]]:
        """Copies of each parameter's moment1 and moment2, as far as the optimizer has them."""
        with self._lock:
            return {name: self._weights.read_moments(name) for name in self.parameter_names}

    def update_module(self) -> None:
        """Copies the trained weights and running statistics into the module."""
        with self._lock:
            if not self._module:
                raise InvalidArgumentError("the trainer was not made from a module")
            if weights := self._weights_if_exported():
                self._module.update(weights)

    def _call_with_path(self, function: Callable[..., _c.Status], path: FilePath) -> None:
        with self._lock:
            self._context.check(function(self._require_model(), _c.encode_path(path)))

    def save_as_onnx(self, path: FilePath) -> None:
        """Writes the model with the trained values, set for inference."""
        self._call_with_path(_c.trainer_save_model, path)

    def save_checkpoint(self, path: FilePath) -> None:
        """Writes all that an exact resume needs as a new folder. Between updates only."""
        self._call_with_path(_c.trainer_save_checkpoint, path)

    def load_checkpoint(self, path: FilePath) -> None:
        """Restores weights, optimizer state and counters. Between updates only."""
        with self._lock:
            self._call_with_path(_c.trainer_load_checkpoint, path)
            self._attempts_before_step = _c.trainer_attempt_count(self._handle)
