"""Compiled functions whose arrays live in the process's own memory."""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Sequence
from threading import get_ident, main_thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.codegen.llvm import Module
from arrc.codegen.records import Call, Heap
from arrc.codegen.support import ALIGNMENT
from arrc.codegen.unit import Unit
from arrc.runtime.direct import direct_call
from arrc.runtime.executable import Counts
from arrc.runtime.native import NativeFunction
from arrc.runtime.pool import Buffer, Lease, Pool
from arrc.runtime.threads import thread_pool

POOLED_FROM = 1 << 16
MACHINE_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def check_room(size: int) -> None:
    """Refuses what does not fit: Linux would overcommit, and later kill the process."""
    if size + sum(buffer.size for buffer in POOL.lent.copy().values()) > MACHINE_MEMORY:
        raise MemoryError


def host_buffer(size: int) -> Buffer:
    check_room(size)
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return Buffer(-(-data_address(memory) // ALIGNMENT) * ALIGNMENT, size, memory)


POOL = Pool(host_buffer, spare_limit=min(MACHINE_MEMORY // 16, 2**31))


def data_address(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, a microsecond sooner: NumPy's ABI puts it after the object header."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


class _LeasedArray(Lease):
    __array_interface__: dict[str, Any]


class CpuFunction(NativeFunction):
    def __init__(self, unit: Unit, host: Module) -> None:
        thread_pool()
        super().__init__(unit, host)
        self.template[Heap.POOLED_FROM] = POOLED_FROM
        self.template[Heap.TAKE], self.template[Heap.GIVE] = POOL.take_pointer, POOL.give_pointer
        self._constants = [data_address(data) for data in unit.constants]
        self._direct = direct_call(
            self.function, self._entry, self._constants, self._status_word, self._first_result
        )

    def __call__(self, args: Sequence[Any], detailed: bool = False) -> tuple[list[Any], Counts]:
        if not detailed and len(args) == len(self._is_array):
            record = self._record_type.from_buffer_copy(self.template)
            results = self._direct(record, [*args], get_ident() == main_thread().ident)
            if results is not None:
                return results, self._counts(record)
            try:
                if record[Call.STATUS] and (outcome := self._conclude(record, None)):
                    return outcome
            finally:
                self._support.clear(record)
        words = [data_address(a) if is_array else a for a, is_array in zip(args, self._is_array)]
        return self.run(args, words + self._constants, detailed)

    def fetch(self, address: int, size: int) -> bytearray:
        memory = bytearray(size)
        if size:
            ctypes.memmove(ctypes.byref(ctypes.c_char.from_buffer(memory)), address, size)
        return memory

    def array(self, buffer: int, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        size = math.prod(shape) * dtype.itemsize
        # A small part of a buffer is copied, so as not to keep the whole of it alive.
        if buffer in POOL.lent and 8 * size >= POOL.lent[buffer].size:
            lease = _LeasedArray(POOL, buffer)
            data = (address, False)
            lease.__array_interface__ = {
                "version": 3,
                "shape": shape,
                "typestr": dtype.str,
                "data": data,
            }
            return np.asarray(lease)
        result = np.empty(shape, dtype)
        ctypes.memmove(data_address(result), address, size)
        return result
