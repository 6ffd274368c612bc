"""The owner of one trainer's handles, and the way of its notices into Python."""

import atexit
import contextlib
import functools
import logging
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from . import _c
from ._errors import TrainingWarning

_logger = logging.getLogger("trainwright")

# A handler that ran Python code could be hit by Ctrl-C, and ctypes would swallow the exception.
# This one runs none: it stores each message in the dict that is its user data.
_store_message = _c.LogHandler(dict.__setitem__)

Destructor = Callable[[Any], None]


def _destroy(handles: dict[int, Destructor], process: int, messages: object) -> None:
    """Takes messages so that they outlive the handles, which may write to them."""
    # A forked child, such as a data loader's worker, lacks the threads that the handles wait for.
    while handles and os.getpid() == process:
        handle, destructor = handles.popitem()
        destructor(handle)


def _caller_level() -> int:
    """The stack level, from the function that calls this, of the first code outside the package."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "trainwright":
        level, frame = level + 1, frame.f_back
    return level


class Context:
    """Destroys its handles when it is closed or collected. Its users hold its lock."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.is_closed = False
        self.messages: dict[_c.LogLevel, bytes] = {}
        self._handles: dict[int, Destructor] = {}
        self._destroy = functools.partial(_destroy, self._handles, os.getpid(), self.messages)
        weakref.finalize(self, self._destroy).atexit = False
        _contexts.add(self)
        self.handle = self.own(_c.context_destroy, _c.context_create, None)
        _c.context_set_log_handler(self.handle, _store_message, self.messages)

    def close(self) -> None:
        self.is_closed = True
        self._destroy()

    def close_at_exit(self) -> None:
        """Ends its use, but keeps the handles for _close_all to decide about."""
        self.is_closed = True
        _kept.append(self)

    def own(self, destructor: Destructor, create: Callable[..., _c.Status], *arguments: Any) -> int:
        """Creates a handle, which lasts until it is released."""
        handle = _c.create(create, *arguments)
        self._handles[handle] = destructor
        return handle

    def release(self, handle: int) -> None:
        self._handles.pop(handle)(handle)

    @contextlib.contextmanager
    def temporary(
        self, destructor: Destructor, create: Callable[..., _c.Status], *arguments: Any
    ) -> Iterator[int]:
        handle = self.own(destructor, create, *arguments)
        try:
            yield handle
        finally:
            self.release(handle)

    def deliver_messages(self) -> None:
        """Passes on the notices and warnings so far."""
        while self.messages:
            level = next(iter(self.messages))
            message = _c.decode_message(self.messages.pop(level))
            if level.value == _c.LOG_WARNING:
                warnings.warn(message, TrainingWarning, stacklevel=_caller_level())
            else:
                _logger.info("%s", message)

    def check(self, status: _c.Status) -> None:
        """Consumes the status of a call that may have left messages."""
        try:
            _c.check(status)
        finally:
            self.deliver_messages()


_contexts: weakref.WeakSet[Context] = weakref.WeakSet()
_kept: list[Context] = []


@atexit.register
def _close_all() -> None:
    """MPI is finalised only if no world is left, and that waits for the other ranks.

    So a rank that ends well must destroy its worlds, and one that dies of an exception must not:
    the launcher then stops the others, which would otherwise wait for it in their next step.
    """
    if hasattr(sys, "last_value"):
        return
    for context in list(_contexts):
        # A daemon thread may still be in a step.
        if context.lock.acquire(blocking=False):
            context.close()
            context.lock.release()
