"""The memory pool, a caching allocator: freed buffers are kept for later allocations.

A fresh buffer costs a page fault for each page on a CPU, and a driver call on a GPU. Sizes are
rounded up to size classes, and a request takes the most recently freed buffer of its class.

Whoever uses a buffer holds its `Lease`, and the buffer returns when the lease dies. A signal's
handler can raise between any two lines here, and is ignored in a finaliser. So no Python code runs
on that return, only built-in callbacks of weak references. Every other step is one atomic operation
on a container, so the pool needs no lock either.
"""

from __future__ import annotations

import ctypes
import itertools
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from arrc.codegen.records import Header

MAX_SPARE_BUFFERS = 64

_HeaderWords = ctypes.c_int64 * Header.SIZE


@dataclass(eq=False)
class Buffer:
    """Memory that lasts as long as `owner`."""

    address: int
    size: int
    owner: Any


@dataclass(eq=False)
class Lease:
    """The right to use a buffer. `is_result` once a call has handed it to Python as an array."""

    buffer: Buffer
    is_result: bool = False


class _Loan(weakref.ref[Lease]):
    """The pool's note of a lease, which outlives it.

    It holds the buffer too. Otherwise a lease in a dead cycle would take the buffer's owner with
    it, whose finaliser would free the memory while the pool offered it for reuse.
    """

    buffer = Buffer(0, 0, None)
    number = 0


def size_class(size: int) -> int:
    """`size` rounded up by at most an eighth, so that similar requests share buffers."""
    step = max(512, 1 << max(0, size.bit_length() - 4))
    return max(1, -(-size // step)) * step


class Pool:
    """`obtain` makes a buffer, or raises MemoryError.

    Spare buffers wait in a bounded queue for each power of two, which holds at most `spare_limit`
    bytes. Before the pool grows, it trims all queues together to that limit.
    """

    def __init__(self, obtain: Callable[[int], Buffer], spare_limit: int) -> None:
        self._obtain, self._spare_limit = obtain, spare_limit
        self._spare: list[deque[_Loan]] = [
            deque(maxlen=min(spare_limit >> bits, MAX_SPARE_BUFFERS) or 1)
            for bits in range(spare_limit.bit_length() + 1)
        ]
        self._lent: dict[int, tuple[_Loan, object]] = {}
        self._numbers = itertools.count()
        self.callback = self._take_for_host_code

    def take(self, size: int) -> Lease:
        size = size_class(size)
        spare = self._spare[size.bit_length()] if size <= self._spare_limit else deque(maxlen=0)
        lease = Lease(self._reuse(spare, size) or self._grow(size))
        loan = _Loan(lease, spare.append)
        loan.buffer, loan.number = lease.buffer, next(self._numbers)
        self._lent[loan.number] = loan, weakref.ref(lease, partial(self._lent.pop, loan.number))
        return lease

    def leases(self) -> list[Lease]:
        """Those that are alive."""
        return [lease for loan, _ in self._lent.copy().values() if (lease := loan())]

    def _take_for_host_code(self, header: int) -> Lease | None:
        """Fills in a `Header`, which then holds the lease. Its data stays null if none is left."""
        words = _HeaderWords.from_address(header)
        try:
            lease = self.take(words[Header.BYTES])
        except MemoryError:
            return None
        words[Header.DATA] = lease.buffer.address
        return lease

    def _reuse(self, spare: deque[_Loan], size: int) -> Buffer | None:
        for loan in reversed(spare.copy()):
            if loan.buffer.size == size:
                try:
                    spare.remove(loan)
                except ValueError:  # Another thread was first.
                    continue
                return loan.buffer
        return None

    def _grow(self, size: int) -> Buffer:
        self._trim(self._spare_limit)
        with suppress(MemoryError):
            return self._obtain(size)
        self._trim(0)
        return self._obtain(size)

    def _trim(self, limit: int) -> None:
        """Frees the spare buffers that were lent longest ago, down to `limit` bytes."""
        loans = [(loan, spare) for spare in self._spare if spare for loan in spare.copy()]
        total = 0
        for count, (loan, spare) in enumerate(sorted(loans, key=lambda pair: -pair[0].number)):
            total += loan.buffer.size
            if total > limit or count >= MAX_SPARE_BUFFERS:
                with suppress(ValueError):
                    spare.remove(loan)


def address_of(function: Any) -> int:
    """The address of a ctypes function."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0
