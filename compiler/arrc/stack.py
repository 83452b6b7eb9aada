"""Recursion deeper than Python's limit, which counts the frames of one thread."""

from __future__ import annotations

import contextvars
import ctypes
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.05


def with_room(work: Callable[[], T]) -> T:
    """Calls `work`, on a new thread if this one has used a third of the frames that it may."""
    try:
        sys._getframe(sys.getrecursionlimit() // 3)
    except ValueError:
        pass
    else:
        return _on_new_thread(work)
    return work()


def _on_new_thread(work: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error.with_traceback(None))

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True)
    try:
        thread.start()
    except RuntimeError:
        raise RecursionError from None
    try:
        while not wait([outcome], _POLL_SECONDS).done:
            pass
    except KeyboardInterrupt:
        stop = ctypes.py_object(KeyboardInterrupt)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), stop)
        raise
    return outcome.result()
