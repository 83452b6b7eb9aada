"""Times the steps of a compilation. In a notebook, slow ones say so and stop on an interrupt."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import ClassVar, TypeVar

T = TypeVar("T")

PATIENCE = 1.0  # seconds


class Progress:
    """One compilation. `seconds` is the time that its steps have taken."""

    interactive: ClassVar[bool] = False

    def __init__(self) -> None:
        self.seconds = 0.0

    def step(self, doing: str, work: Callable[[], T]) -> T:
        start = time.perf_counter()
        try:
            if self.interactive and threading.current_thread() is threading.main_thread():
                return self._watched(doing, work)
            return work()
        finally:
            self.seconds += time.perf_counter() - start

    def _watched(self, doing: str, work: Callable[[], T]) -> T:
        """Works in another thread, since a signal cannot cut a call into LLVM short."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        worker = threading.Thread(target=run, name="arr compiler", daemon=True)
        worker.start()
        try:
            if not wait([outcome], max(PATIENCE - self.seconds, PATIENCE / 10)).done:
                print(f"arr: {doing}…", file=sys.stderr, flush=True)
            while not wait([outcome], PATIENCE / 10).done:
                pass
        except KeyboardInterrupt:
            if not outcome.done():
                _interrupt(worker)
            raise
        return outcome.result()


def _interrupt(thread: threading.Thread) -> None:
    """Raises KeyboardInterrupt in `thread` as soon as it runs Python code again."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
    )
