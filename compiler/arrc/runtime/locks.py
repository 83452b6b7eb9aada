"""Locks that a child process can use after `fork`, and lazy initialisation under one of them.

A child has only the thread that forked, so a lock that another thread held would never be released.
Either `fork` waits for the lock (`held_across_fork`), or the child gets a new one (`ProcessLock`).
"""

import logging  # noqa: F401  Its own fork handler must come after ours, whose holders may log.
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import TypeVar

T = TypeVar("T")

_awaited: list["threading.RLock"] = []
_held = threading.local()


def held_across_fork(lock: "threading.RLock") -> "threading.RLock":
    """Makes `fork` wait for a lock. Register outer locks before the locks taken inside them."""
    _awaited.append(lock)
    return lock


def _acquire_all() -> None:
    _held.locks = []
    for lock in _awaited:  # The list may grow meanwhile.
        lock.acquire()
        _held.locks.append(lock)


def _release_all() -> None:
    while _held.locks:
        _held.locks.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )

COMPILING = held_across_fork(threading.RLock())
"""Held while a back end starts or compiles, which imports modules and so takes their locks too."""


class ProcessLock:
    """A re-entrant lock for each process: `with lock():`. It guards work that a child can redo."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __call__(self) -> "threading.RLock":
        return self._locks.setdefault(os.getpid(), threading.RLock())


def once(make: Callable[[], T]) -> Callable[[], T]:
    """Like `functools.cache`, but `make` never runs twice, even if threads race to call it."""
    cached = cache(make)

    def get() -> T:
        with COMPILING:
            return cached()

    return get
