"""What a GPU and its emulator have in common: a memory pool, scratch memory and a status record.

Host code reaches all this through a `records.Device`, which the class below fills in.
"""

from __future__ import annotations

import ctypes
import math
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.codegen import records
from arrc.codegen.gpu.tuning import LARGEST_STACK
from arrc.codegen.llvm import Listing
from arrc.codegen.records import COUNTER_COUNT, LOCK_COUNT, Cause, Status
from arrc.runtime.device_array import DeviceArray
from arrc.runtime.object_layout import data_address
from arrc.runtime.pool import Lease, Pool

KEPT_SCRATCH_BYTES = 1 << 24


class Device(ABC):
    """One call runs at a time, under `lock`, and `status` is the host's `Status` for it.

    `functions` are the addresses of the driver's functions, in the order of `records.Device`.
    """

    number = 0  # Among the process's GPUs.

    def __init__(self, functions: Sequence[int], processors: int, pool: Pool, status: int) -> None:
        self.pool, self.lock = pool, threading.RLock()
        os.register_at_fork(after_in_child=self._renew_lock)
        self._shared: dict[weakref.ref[DeviceArray], object] = {}
        self._dropped: list[weakref.ref[DeviceArray]] = []
        self.status = (ctypes.c_int64 * Status.SIZE).from_address(status)
        self._state = np.zeros(Status.SIZE + (LOCK_COUNT + COUNTER_COUNT) // 2, np.int64)
        self._state[Status.MIRROR] = status
        self._resident = self.to_device(self._state)
        self._scratch: Lease | None = None
        self.unfinished = False  # Whether a call has begun, and neither succeeded nor recovered.
        self._grow = self._grow_scratch
        self.record = record = (ctypes.c_uint64 * records.Device.SIZE)(*functions)
        record[records.Device.STATUS] = self._resident.address
        record[records.Device.LOCKS] = self._resident.address + 8 * Status.SIZE
        record[records.Device.COUNTERS] = record[records.Device.LOCKS] + 4 * LOCK_COUNT
        record[records.Device.PROCESSORS] = processors
        record[records.Device.GROW_SCRATCH] = id(self._grow)

    @abstractmethod
    def active(self) -> AbstractContextManager[object]:
        """Makes this thread's driver calls go to this device."""

    @abstractmethod
    def load(self, module: Listing, kernels: Sequence[str]) -> tuple[list[int], object]:
        """The kernels' handles, and what keeps them loaded."""

    @abstractmethod
    def copy(self, target: int, source: int, size: int) -> None:
        """Copies between any two of the host's and the device's memory, after earlier work."""

    @abstractmethod
    def drain(self, stream: int = 0) -> None:
        """Waits for a stream's work, by default ours."""

    @abstractmethod
    def drain_all(self) -> None:
        """Waits for the work of every stream, other libraries' too."""

    @abstractmethod
    def locate(self, address: int) -> int | None:
        """The number of the GPU that holds an address, if one does."""

    @abstractmethod
    def cancel(self, cause_address: int) -> None:
        """Sets a word on the device to `Cause.INTERRUPTED`, ahead of the work that is queued."""

    @abstractmethod
    def describe_error(self, code: int) -> str: ...

    def _renew_lock(self) -> None:
        self.lock = threading.RLock()

    def reserve_stacks(self, size: int) -> bool:
        """Makes room for so many bytes of recursion in each thread, if it can."""
        return True

    def set_stack_bytes(self, size: int) -> bool:
        """Lets a kernel's recursion go so deep, and tells whether that was possible."""
        if possible := size <= LARGEST_STACK and self.reserve_stacks(size):
            self.record[records.Device.STACK_BYTES] = size
        return possible

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        lease = self.pool.take(math.prod(shape) * dtype.itemsize)
        return DeviceArray(self, lease.buffer.address, shape, dtype, lease)

    def to_device(self, array: NDArray[Any]) -> DeviceArray:
        result = self.empty(array.shape, array.dtype)
        self.copy(result.address, data_address(array), array.nbytes)
        return result

    def to_host(self, array: DeviceArray) -> NDArray[Any]:
        result = np.empty(array.shape, array.dtype)
        with self.active():
            self.copy(data_address(result), array.address, result.nbytes)
        return result

    def duplicate(self, array: DeviceArray) -> DeviceArray:
        with self.lock, self.active():
            result = self.empty(array.shape, array.dtype)
            self.copy(result.address, array.address, array.nbytes)
            self.drain()
        return result

    def share(self, array: DeviceArray, owner: object) -> None:
        """Keeps the `owner` of an array's memory beyond the array's death, until `reclaim`.

        Another library drops an array once it has queued the work that reads it, perhaps on a
        stream that ours does not wait for.
        """
        self._shared[weakref.ref(array, self._dropped.append)] = owner

    def reclaim(self) -> None:
        """Frees the shared arrays that have died, once no stream can be reading them."""
        if count := len(self._dropped):
            self.drain_all()
            for _ in range(count):
                self._shared.pop(self._dropped[0], None)
                del self._dropped[0]

    def recover(self, interrupted: bool) -> list[int]:
        """Ends a call that has stopped early, and gives the words of the kernels' status."""
        if interrupted:
            self.status[Status.CAUSE] = Cause.INTERRUPTED
            self.cancel(self._resident.address + 8 * Status.CAUSE)
        self.drain()
        words = np.empty(Status.SIZE, np.int64)
        self.copy(data_address(words), self._resident.address, words.nbytes)
        self.copy(self._resident.address, data_address(self._state), self._state.nbytes)
        self.unfinished = False
        return list(map(int, words))

    def _grow_scratch(self, size: int) -> None:
        self._set_scratch(None)
        with suppress(MemoryError):
            self._set_scratch(self.pool.take(size))

    def shrink_scratch(self) -> None:
        if self.record[records.Device.SCRATCH_BYTES] > KEPT_SCRATCH_BYTES:
            self._set_scratch(None)

    def _set_scratch(self, lease: Lease | None) -> None:
        self.record[records.Device.SCRATCH_BYTES] = 0  # Valid, if an interrupt comes halfway.
        self._scratch = lease
        self.record[records.Device.SCRATCH] = lease.buffer.address if lease else 0
        self.record[records.Device.SCRATCH_BYTES] = lease.buffer.size if lease else 0
