"""Weak tables that run no Python code when an object dies.

Those of `weakref` do, and a Ctrl-C whose handler runs in such a callback is printed and dropped.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable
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
    """A cache of values, for as long as they live.

    Hashing a key may run Python, so entries go by their hashes, and a collision evicts the older.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[K, weakref.ref[V]]] = {}

    def setdefault(self, key: K, value: V) -> V:
        entry = self._entries.get(number := hash(key))
        if entry and entry[0] == key and (found := entry[1]()) is not None:
            return found
        self._entries[number] = key, weakref.ref(value, partial(self._entries.pop, number))
        return value

    def values(self) -> list[V]:
        found = (watch() for _, watch in self._entries.copy().values())
        return [value for value in found if value is not None]
