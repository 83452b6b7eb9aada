"""A thread for work that a signal handler must not interrupt: calls of LLVM, and finalisers.

Python runs handlers only on the main thread. If one raises in a `__del__` method or a weak
reference's callback, the exception is printed and dropped, so a Ctrl-C would be lost. llvmlite's
and Numba's objects have such finalisers, and are therefore made or released here.
"""

from __future__ import annotations

import _thread
import atexit
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from arrc.runtime.locks import held_across_fork

T = TypeVar("T")

# A blocked thread sees no exception from another thread, nor a signal that another has received.
_WAKE_SECONDS = 0.05

_working = held_across_fork(threading.RLock())
_queues: dict[int, SimpleQueue[Any]] = {}  # By process, since a child needs a thread of its own.
_finalisers: dict[int, tuple[object, Callable[[], object]]] = {}


def run(job: Callable[[], T]) -> T:
    """Runs a job after those before it. An interrupt ends the wait at once, but not the job."""
    return start(job)()


def start(job: Callable[[], T]) -> Callable[[], T]:
    """Queues a job, and gives a function to be called once, which waits for its result."""
    results: list[T] = []
    errors: list[BaseException] = []
    (done := threading.Lock()).acquire()

    def attempt() -> None:
        try:
            results.append(job())
        except BaseException as error:
            errors.append(error)
        done.release()

    def wait() -> T:
        while not done.acquire(timeout=_WAKE_SECONDS):
            pass
        if errors:
            raise errors.pop()
        return results.pop()

    _queue().put(attempt)
    return wait


def after_death(owner: object, finaliser: Callable[[], object]) -> None:
    """Like `weakref.finalize`, but no Python code runs on the thread that drops `owner`."""
    reference = weakref.ref(owner, _queue().put)
    _finalisers[id(reference)] = reference, finaliser


def _queue() -> SimpleQueue[Any]:
    if (process := os.getpid()) not in _queues:
        jobs: SimpleQueue[Any] = SimpleQueue()
        _thread.start_new_thread(_serve, (jobs,))  # `Thread.start` is not safe to interrupt.
        _queues.setdefault(process, jobs)
    return _queues[process]


def _serve(jobs: SimpleQueue[Any]) -> None:
    while True:
        job = jobs.get()
        with _working, suppress(Exception):  # Nobody waits for a finaliser's error.
            if isinstance(job, weakref.ref):
                job = _finalisers.pop(id(job))[1]
            job()
            del job


@atexit.register
def _finish() -> None:
    """The process must not tear LLVM down under a job."""
    with _working:
        pass
