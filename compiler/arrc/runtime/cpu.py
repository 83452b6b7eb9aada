"""Compiled functions whose arrays live in the process's own memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from threading import get_ident, main_thread
from types import SimpleNamespace
from typing import Any

import numpy as np

from arrc.codegen.records import Call, Heap
from arrc.diagnostics import RunError
from arrc.ir import nodes as ir
from arrc.runtime.direct import direct_call
from arrc.runtime.executable import Counts
from arrc.runtime.foreign import call_routine
from arrc.runtime.host_memory import POOL, check_room
from arrc.runtime.linker import Loaded
from arrc.runtime.native import NativeFunction, Shape
from arrc.runtime.object_layout import data_address
from arrc.runtime.pool import Lease

POOLED_FROM = 1 << 16


class CpuFunction(NativeFunction):
    def __init__(self, function: ir.Function, loaded: Loaded) -> None:
        super().__init__(function, loaded)
        self.template[Heap.POOLED_FROM] = POOLED_FROM
        self.template[Heap.TAKE] = id(POOL.callback)
        self.template[Call.FOREIGN] = id(call_routine)
        self._direct = direct_call(
            self.function, self._entry, self._constants, self._status_word, self._first_result
        )

    def __call__(self, args: Sequence[Any], detailed: bool = False) -> tuple[list[Any], Counts]:
        has_run = False
        if not detailed and len(args) == len(self._is_array):
            record = self._record_type.from_buffer_copy(self.template)
            signals = self._signals if get_ident() == main_thread().ident else 0
            try:
                if (results := self._direct(record, [*args], signals)) is not None:
                    return results, self._counts(record)
                has_run = bool(record[Call.STATUS])
                if has_run and (outcome := self._conclude(record, None)):
                    return outcome
            finally:
                if record[Heap.FIRST]:
                    self._support.clear(record)
        words = [data_address(a) if is_array else a for a, is_array in zip(args, self._is_array)]
        return self.run(args, words + self._constants, detailed, again=has_run)

    def fetch(self, address: int, size: int) -> bytearray:
        memory = bytearray(size)
        if size:
            ctypes.memmove(ctypes.byref(ctypes.c_char.from_buffer(memory)), address, size)
        return memory

    def array(self, lease: Lease | None, address: int, shape: Shape, dtype: np.dtype[Any]) -> Any:
        size = math.prod(shape) * dtype.itemsize
        # A small part of a buffer is copied, so as not to keep the whole of it alive.
        if lease and 8 * size >= lease.buffer.size:
            interface = {"version": 3, "shape": shape, "typestr": dtype.str}
            interface["data"] = address, False
            return np.asarray(SimpleNamespace(__array_interface__=interface, lease=lease))
        try:
            check_room(size, POOL)
            result = np.empty(shape, dtype)
        except MemoryError:
            message = f"out of memory: there is no room for a result of shape {shape}"
            raise RunError(message, self.function.span) from None
        ctypes.memmove(data_address(result), address, size)
        return result
