"""Recycles large blocks: fresh ones cost page faults on a CPU, and a driver call on a GPU."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True, eq=False)
class Chunk:
    """Memory that lasts as long as `owner`."""

    address: int
    size: int
    owner: Any


def size_class(size: int) -> int:
    """`size` rounded up by at most an eighth, so that similar requests share chunks."""
    step = max(512, 1 << max(0, size.bit_length() - 4))
    return max(1, -(-size // step)) * step


class Pool:
    """Lends chunks by address, to Python and through `take_pointer` and `give_pointer`.

    `obtain` makes a chunk, or raises MemoryError. At most `spare_limit` bytes wait for reuse. It
    takes no lock, since finalisers give chunks back at any moment; each step is one atomic
    operation on a dict or a set.
    """

    def __init__(self, obtain: Callable[[int], Chunk], spare_limit: int) -> None:
        self._obtain, self._spare_limit = obtain, spare_limit
        self._spare: dict[int, Chunk] = {}
        self.lent: dict[int, Chunk] = {}
        self.leased: set[Chunk] = set()
        self._callbacks = (
            ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_int64)(self._take_or_null),
            ctypes.CFUNCTYPE(None, ctypes.c_uint64)(self.give),
        )
        self.take_pointer, self.give_pointer = map(address_of, self._callbacks)

    def take(self, size: int) -> int:
        size = size_class(size)
        for address, candidate in reversed(self._spare.copy().items()):
            if candidate.size == size and self._spare.pop(address, None) is candidate:
                chunk = candidate
                break
        else:
            try:
                chunk = self._obtain(size)
            except MemoryError:
                self._spare.clear()
                chunk = self._obtain(size)
        self.lent[chunk.address] = chunk
        return chunk.address

    def _take_or_null(self, size: int) -> int:
        with suppress(MemoryError):
            return self.take(size)
        return 0

    def give(self, address: int) -> None:
        """Takes back a chunk, unless a `Lease` has taken it over."""
        if chunk := self.lent.pop(address, None):
            self.keep(chunk)

    def keep(self, chunk: Chunk) -> None:
        if chunk.size > self._spare_limit:
            return
        self._spare[chunk.address] = chunk
        total = 0
        for count, (address, spare) in enumerate(reversed(self._spare.copy().items())):
            total += spare.size
            if total > self._spare_limit or count >= MAX_SPARE_CHUNKS:
                self._spare.pop(address, None)


MAX_SPARE_CHUNKS = 64


class Lease:
    """Holds a lent chunk for as long as Python needs it.

    The pool holds it too. Otherwise a lease in a dead cycle would take the chunk's owner with it,
    whose weak references would free the memory before `__del__` offered it for reuse.
    """

    def __init__(self, pool: Pool, address: int) -> None:
        self._pool, self.chunk = pool, pool.lent.pop(address)
        pool.leased.add(self.chunk)

    def __del__(self) -> None:
        self._pool.leased.remove(self.chunk)
        self._pool.keep(self.chunk)


def address_of(function: Any) -> int:
    """The address of a ctypes function."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0
