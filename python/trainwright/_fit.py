"""Data sets, and watching the library's training loop."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

from . import _c, _inputs, _tensors
from ._context import Context
from ._errors import CancelledError
from ._progress import Progress, ProgressBar, read_progress

# Arrays by name or in the inputs' order, one array, or the sources that train-data takes.
Data = Any
Callback = Callable[[Progress], bool | None]


def sources_of(data: Data) -> Sequence[str | os.PathLike[str]] | None:
    """None unless the data lies in files."""
    items = data if isinstance(data, list | tuple) else [data]
    return items if all(isinstance(item, str | os.PathLike) for item in items) else None


def arrays_of(data: Data) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """The positional and the named arrays of data that lies in memory."""
    positional, named = _inputs.unwrap([data], {})
    for array in (*positional, *named.values()):
        if not hasattr(array, "__array__"):
            raise TypeError(
                f"the data holds a {type(array).__name__}; expected arrays, tensors or paths. To"
                " train on batches as they come, call train_step for each"
            )
    return positional, named


@contextlib.contextmanager
def open_dataset(
    context: Context, input_names: Sequence[str], unused: Collection[str], data: Data
) -> Iterator[int]:
    with (
        context.temporary(_c.dataset_destroy, _c.dataset_create, context.handle) as dataset,
        context.temporary(_c.batch_destroy, _c.batch_create, context.handle) as batch,
    ):
        lent = []
        if (sources := sources_of(data)) is not None:
            for source in sources:
                context.check(_c.dataset_add(dataset, _c.encode_path(source)))
        else:
            for name, array in _inputs.by_name(input_names, *arrays_of(data)).items():
                if name not in unused:
                    lent.append(_tensors.lend(batch, _c.encode(name), array))
            for tensor in _c.listed(_c.batch_at, batch):
                context.check(_c.dataset_add_tensor(dataset, tensor))
        yield dataset


class Watcher:
    """Hears of one fit's progress, and carries exceptions past the library's frames."""

    def __init__(self, context: Context, callback: Callback | None, bar: ProgressBar | None):
        self._context = context
        self._callback = callback
        self._bar = bar
        self._epochs: list[Progress] = []
        self._exception: BaseException | None = None
        self._has_stopped = False
        self._is_in_callback = False
        self._is_over = False

    def fit(self, trainer: int, train_data: int, test_data: int | None) -> list[Progress]:
        handler = _c.ProgressHandler(self._handle)
        try:
            with self._deferring_signals():
                status = _c.trainer_fit(trainer, train_data, test_data, handler, None)
        finally:
            self._is_over = True
        if self._bar:
            self._bar.clear()
        try:
            self._context.check(status)
        except CancelledError:
            # Among ranks, it may be another that has stopped.
            if not (self._has_stopped or self._exception):
                raise
        if self._exception:
            raise self._exception
        return self._epochs

    def _handle(self, _user_data: None, reported: Any) -> bool:
        try:
            if self._exception is None and (progress := read_progress(reported.contents)):
                self._report(progress)
        except BaseException as exception:
            self._exception = exception
        return not (self._has_stopped or self._exception)

    def _report(self, progress: Progress) -> None:
        if self._bar and self._context.messages:
            self._bar.clear()
        self._context.deliver_messages()
        if progress.event == "epoch_end":
            self._epochs.append(progress)
        if self._bar:
            self._bar.show(progress)
        if self._callback:
            try:
                self._is_in_callback = True
                answer = self._callback(progress)
            finally:
                self._is_in_callback = False
            self._has_stopped |= answer is not None and not answer

    @contextlib.contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        """Keeps what signal handlers raise, which ctypes would swallow on the way into _handle."""
        is_main = threading.current_thread() is threading.main_thread()
        with contextlib.ExitStack() as restorers:
            for number in signal.valid_signals() if is_main else ():
                if callable(handler := signal.getsignal(number)):
                    restorers.callback(self._restore, number, handler, self._guard(number, handler))
            yield

    def _guard(self, number: int, handler: Callable[[int, FrameType | None], object]) -> object:
        def guarded(number: int, frame: FrameType | None) -> None:
            try:
                handler(number, frame)
            except BaseException as exception:
                # A callback that replaces this handler may put it back after the fit.
                if self._is_in_callback or self._is_over:
                    raise
                self._exception = exception

        signal.signal(number, guarded)
        return guarded

    @staticmethod
    def _restore(number: int, handler: Any, guarded: object) -> None:
        if signal.getsignal(number) is guarded:
            signal.signal(number, handler)
