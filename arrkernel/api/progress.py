"""Times a compilation. In a notebook, a slow step prints its name and can be interrupted."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import ClassVar, TypeVar

T = TypeVar("T")

QUIET_SECONDS = 1.0  # a compilation that is over sooner prints nothing
POLL_SECONDS = 0.1


class Progress:
    """One compilation. `seconds` is the time that its steps have taken."""

    interactive: ClassVar[bool] = False

    def __init__(self) -> None:
        self.seconds = 0.0

    def step(self, label: str, work: Callable[[], T]) -> T:
        start = time.perf_counter()
        try:
            if self.interactive and threading.current_thread() is threading.main_thread():
                return self._in_thread(label, work)
            return work()
        finally:
            self.seconds += time.perf_counter() - start

    def _in_thread(self, label: str, work: Callable[[], T]) -> T:
        """Python handles no signal during a call into LLVM, so this thread only waits."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        worker = threading.Thread(target=run, name="arr compiler", daemon=True)
        worker.start()
        try:
            if not wait([outcome], max(QUIET_SECONDS - self.seconds, POLL_SECONDS)).done:
                print(f"arr: {label}…", file=sys.stderr, flush=True)
            while not wait([outcome], POLL_SECONDS).done:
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
