"""Compiled functions whose arrays live on a GPU or its emulator.

A call copies NumPy arguments to the device and runs the host code, which launches the kernels. If a
kernel's arena or stack was too small, the call is repeated with a larger one.
"""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.codegen import records
from arrc.codegen.gpu.thread import OUT_OF_DEVICE_STACK
from arrc.codegen.gpu.tuning import FIRST_ARENA_BYTES, FIRST_STACK
from arrc.codegen.records import Call, Cause, Heap, Status
from arrc.diagnostics import RunError
from arrc.ir import nodes as ir
from arrc.ir.types import U8
from arrc.runtime.device import Device
from arrc.runtime.device_array import DeviceArray
from arrc.runtime.executable import Counts
from arrc.runtime.linker import Loaded
from arrc.runtime.native import NativeFunction, Shape, Words
from arrc.runtime.object_layout import data_address
from arrc.runtime.pool import Lease


class GpuFunction(NativeFunction):
    def __init__(self, function: ir.Function, loaded: Loaded, device: Device) -> None:
        super().__init__(function, loaded)
        self.device = device
        if loaded.recurses_on_device and not device.record[records.Device.STACK_BYTES]:
            with device.lock, device.active():
                device.set_stack_bytes(FIRST_STACK)
        self.template[Heap.TAKE] = id(device.pool.callback)
        self.template[Call.DEVICE] = ctypes.addressof(device.record)
        self.template[Call.KERNELS] = loaded.kernels
        self.template[Call.ARENA_BYTES] = FIRST_ARENA_BYTES

    def __call__(self, args: Sequence[Any], detailed: bool = False) -> tuple[list[Any], Counts]:
        device = self.device
        with device.lock, device.active():
            started = time.perf_counter()
            device.reclaim()
            placed = [self._place(a) if array else a for a, array in zip(args, self._is_array)]
            words = [a.address if array else a for a, array in zip(placed, self._is_array)]
            words += self._constants
            if detailed:
                device.drain()
            transfer_time = time.perf_counter() - started
            results, counts = self._run_on_device(placed, words, detailed)
        started = time.perf_counter()
        if all(a._is_constant for a in args if isinstance(a, DeviceArray)):
            results = [np.asarray(r) if isinstance(r, DeviceArray) else r for r in results]
        if detailed:
            counts = counts._replace(transfer_time=transfer_time + time.perf_counter() - started)
        return results, counts

    def _run_on_device(
        self, args: Sequence[Any], words: Sequence[Any], detailed: bool
    ) -> tuple[list[Any], Counts]:
        """Runs the call, and leaves the device clean, however it ends.

        An unfinished call was interrupted again while it cleaned up, or else a signal's handler is
        making this call in the middle of it. Then it is stopped, and will start afresh.
        """
        device = self.device
        if found_unfinished := device.unfinished:
            device.recover(interrupted=True)
        try:
            outcome = self.run(args, words, detailed)
            device.unfinished = False
            return outcome
        finally:
            if found_unfinished:
                device.status[Status.CAUSE] = Cause.INTERRUPTED
            if device.unfinished:
                device.recover(interrupted=True)
            device.shrink_scratch()

    def _place(self, array: NDArray[Any] | DeviceArray) -> DeviceArray:
        if isinstance(array, DeviceArray):
            return array
        return self._copied(data_address(array), array.shape, array.dtype)

    def _copied(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        try:
            result = self.device.empty(shape, dtype)
        except MemoryError:
            message = f"out of memory: the device has no room for an array of shape {shape}"
            raise RunError(message, self.function.span) from None
        self.device.copy(result.address, address, result.nbytes)
        return result

    def fetch(self, address: int, size: int) -> bytearray:
        return bytearray(np.asarray(DeviceArray(self.device, address, (size,), U8.dtype, None)))

    def array(self, lease: Lease | None, address: int, shape: Shape, dtype: np.dtype[Any]) -> Any:
        if lease:
            return DeviceArray(self.device, address, shape, dtype, lease)
        copy = self._copied(address, shape, dtype)
        self.device.drain()
        return copy

    def status_of(self, record: Words) -> int:
        self.device.unfinished = True
        self.device.status[Status.CAUSE] = Cause.NONE
        return ctypes.addressof(self.device.status)

    def stopped(self, status: Words) -> list[int]:
        """A kernel's failure comes first, since the host may have run ahead of it."""
        of_kernels = self.device.recover(status[Status.CAUSE] == Cause.INTERRUPTED)
        failed = of_kernels[Status.CAUSE] not in (Cause.NONE, Cause.INTERRUPTED)
        return of_kernels if failed else list(status)

    def recover(self, cause: int, values: list[int]) -> None:
        if cause == Cause.DEVICE_ERROR:
            problem = self.device.describe_error(values[0])
            raise RunError(f"the device failed: {problem}", self.function.span)
        if cause == Cause.ARENA_TOO_SMALL:
            self.template[Call.ARENA_BYTES] = max(values[0], 2 * self.template[Call.ARENA_BYTES])
        elif not (cause > 0 and self._grows_stack(cause)):
            self.template[Call.ARENA_BYTES] = FIRST_ARENA_BYTES
            super().recover(cause, values)

    def _grows_stack(self, cause: int) -> bool:
        """Whether a kernel ran out of stack, and can have more. If it cannot, it gives all back."""
        if self.loaded.site(cause).message != (OUT_OF_DEVICE_STACK,):
            return False
        size = self.device.record[records.Device.STACK_BYTES]
        grown = self.device.set_stack_bytes(max(4 * size, FIRST_STACK))
        if not grown:
            self.device.set_stack_bytes(FIRST_STACK)
        return grown
