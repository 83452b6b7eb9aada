"""The memory pool, a caching allocator: freed buffers are kept for later allocations.

A fresh buffer costs a page fault for each page on a CPU, and a driver call on a GPU. Sizes are
rounded up to size classes, and a request takes the most recently freed buffer of its class.
"""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

MAX_SPARE_BUFFERS = 64


@dataclass(slots=True, eq=False)
class Buffer:
    """Memory that lasts as long as `owner`."""

    address: int
    size: int
    owner: Any


def size_class(size: int) -> int:
    """`size` rounded up by at most an eighth, so that similar requests share buffers."""
    step = max(512, 1 << max(0, size.bit_length() - 4))
    return max(1, -(-size // step)) * step


class Pool:
    """Lends buffers by address, to Python and through `take_pointer` and `give_pointer`.

    `obtain` makes a buffer, or raises MemoryError. At most `spare_limit` bytes wait for reuse. It
    takes no lock, since finalisers give buffers back at any moment; each step is one atomic
    operation on a dict or a set.
    """

    def __init__(self, obtain: Callable[[int], Buffer], spare_limit: int) -> None:
        self._obtain, self._spare_limit = obtain, spare_limit
        self._spare: dict[int, Buffer] = {}
        self.lent: dict[int, Buffer] = {}
        self.leased: set[Buffer] = set()
        self._callbacks = (
            ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_int64)(self._take_or_null),
            ctypes.CFUNCTYPE(None, ctypes.c_uint64)(self.give),
        )
        self.take_pointer, self.give_pointer = map(address_of, self._callbacks)

    def take(self, size: int) -> int:
        size = size_class(size)
        for address, candidate in reversed(self._spare.copy().items()):
            if candidate.size == size and self._spare.pop(address, None) is candidate:
                buffer = candidate
                break
        else:
            try:
                buffer = self._obtain(size)
            except MemoryError:
                self._spare.clear()
                buffer = self._obtain(size)
        self.lent[buffer.address] = buffer
        return buffer.address

    def _take_or_null(self, size: int) -> int:
        with suppress(MemoryError):
            return self.take(size)
        return 0

    def give(self, address: int) -> None:
        """Takes back a buffer, unless a `Lease` has taken it over."""
        if buffer := self.lent.pop(address, None):
            self.keep(buffer)

    def keep(self, buffer: Buffer) -> None:
        if buffer.size > self._spare_limit:
            return
        self._spare[buffer.address] = buffer
        total = 0
        for count, (address, spare) in enumerate(reversed(self._spare.copy().items())):
            total += spare.size
            if total > self._spare_limit or count >= MAX_SPARE_BUFFERS:
                self._spare.pop(address, None)


class Lease:
    """Holds a lent buffer for as long as Python needs it.

    The pool holds it too. Otherwise a lease in a dead cycle would take the buffer's owner with it,
    whose weak references would free the memory before `__del__` offered it for reuse.
    """

    def __init__(self, pool: Pool, address: int) -> None:
        self._pool, self.buffer = pool, pool.lent.pop(address)
        pool.leased.add(self.buffer)

    def __del__(self) -> None:
        self._pool.leased.remove(self.buffer)
        self._pool.keep(self.buffer)


def address_of(function: Any) -> int:
    """The address of a ctypes function."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0
