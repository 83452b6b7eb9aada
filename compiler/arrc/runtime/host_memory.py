"""The process's own memory: the CPU's memory pool, and a guard against taking too much.

Linux overcommits: it grants any allocation, and kills the process later, when the pages are
touched. The guard refuses beforehand, so that the user gets an error and keeps the session.
"""

from __future__ import annotations

import ctypes
import mmap

import numpy as np

from arrc.codegen.support import ALIGNMENT
from arrc.runtime.object_layout import data_address
from arrc.runtime.pool import Buffer, Pool
from arrc.runtime.resources import Memory

MEMORY = Memory()
CHECKS_PER_LIMIT = 256  # A check reads files, so it is made once for each such part of the limit.

_mincore = ctypes.CDLL(None).mincore
_mincore.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p
_unchecked_bytes = 0


def check_room(size: int, pool: Pool) -> None:
    """Raises MemoryError unless `size` fits beside what is in use, and what `pool` has promised."""
    global _unchecked_bytes
    _unchecked_bytes += size
    if _unchecked_bytes < MEMORY.limit // CHECKS_PER_LIMIT:
        return
    leases, left = pool.leases(), MEMORY.left()
    if left is None:
        left = MEMORY.limit - sum(lease.buffer.size for lease in leases)
    else:
        promised = [lease.buffer for lease in leases if not lease.is_result]
        if size + sum(buffer.size for buffer in promised) > left:
            left -= sum(map(_untouched_bytes, promised))
    if size > left:
        raise MemoryError
    _unchecked_bytes = 0


def _untouched_bytes(buffer: Buffer) -> int:
    """The part of a buffer that the system has yet to find pages for."""
    start = buffer.address - buffer.address % mmap.PAGESIZE
    resident = np.zeros(buffer.size // mmap.PAGESIZE, np.uint8)
    _mincore(start, resident.size * mmap.PAGESIZE, data_address(resident))
    return buffer.size - int(np.count_nonzero(resident & 1)) * mmap.PAGESIZE


def _host_buffer(size: int) -> Buffer:
    check_room(size, POOL)
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return Buffer(-(-data_address(memory) // ALIGNMENT) * ALIGNMENT, size, memory)


POOL = Pool(_host_buffer, spare_limit=min(MEMORY.limit // 16, 2**31))
