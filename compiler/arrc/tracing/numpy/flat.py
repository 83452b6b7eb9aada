"""`array.flat`: an array's elements by their positions in row-major order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from arrc.tracing.registry import FUNCTIONS, implements
from arrc.tracing.values import Proxy, operation, traced


@implements(attribute="flat")
class Flat(Proxy):
    def __init__(self, array: Any) -> None:
        self.array = array

    def resolved(self) -> Any:
        return self.array.ravel()

    def _index(self, key: Any) -> tuple[Any, ...]:
        count, index = traced(self.array.size), []
        if isinstance(key, slice | list) or np.ndim(key):
            key = FUNCTIONS[np.arange](count)[key]
        else:
            key = np.where(key < 0, key + count, key)
        for size in self.array.shape[:0:-1]:
            key, last = divmod(key, size)
            index.append(last)
        return key, *reversed(index)

    @operation
    def __getitem__(self, key: Any) -> Any:
        return self.array[self._index(key)]

    @operation
    def __setitem__(self, key: Any, value: Any) -> None:
        self.array[self._index(key)] = value

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(self.array.size))
