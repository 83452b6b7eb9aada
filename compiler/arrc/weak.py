"""Weak tables that run no Python code when an object dies.

Those of `weakref` do, and a Ctrl-C whose handler runs in such a callback is printed and dropped.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class WeakKeys(Generic[K, V]):
    """A value for each key, by identity, for as long as the key lives."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[object, V]] = {}

    def get(self, key: K) -> V | None:
        entry = self._entries.get(id(key))
        return entry[1] if entry else None

    def setdefault(self, key: K, value: V) -> V:
        watch = weakref.ref(key, partial(self._entries.pop, id(key)))
        return self._entries.setdefault(id(key), (watch, value))[1]


class WeakValues(Generic[K, V]):
    """Hashing a key may run Python, so a dead value's key stays until the table is next used."""

    def __init__(self) -> None:
        self._entries: dict[K, weakref.ref[V]] = {}
        self._keys: dict[int, tuple[object, K]] = {}  # By the id of the reference, which it keeps.
        self._dead: list[weakref.ref[V]] = []

    def setdefault(self, key: K, value: V) -> V:
        self._forget_dead()
        if (known := self._entries.get(key)) and (found := known()) is not None:
            return found
        watch = weakref.ref(value, self._dead.append)
        self._keys[id(watch)], self._entries[key] = (watch, key), watch
        return value

    def _forget_dead(self) -> None:
        with suppress(IndexError):
            while True:
                watch, key = self._keys.pop(id(self._dead.pop()))
                if self._entries.get(key) is watch:
                    self._entries.pop(key, None)
