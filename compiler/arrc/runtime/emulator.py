"""The device behind `cuda-emu`: the CPU, running kernels one thread at a time.

New memory is poisoned and followed by a guard page, so that a kernel which reads what it has not
written, or runs past an array, fails a test. `codegen/gpu/emulator/` has the scheduler.
"""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from arrc.codegen.gpu.emulator.counters import counters_module
from arrc.codegen.gpu.emulator.scheduler import DEADLOCK, POISON, Settings, scheduler_module
from arrc.codegen.llvm import Listing
from arrc.codegen.records import Status
from arrc.runtime.device import Device
from arrc.runtime.host_memory import MEMORY, check_room
from arrc.runtime.llvm_jit import Library
from arrc.runtime.locks import once
from arrc.runtime.pool import Buffer, Lease, Pool

# Few, so that small arrays already reach the paths for arrays that fill a device.
PROCESSORS = 2
POISONED_BYTES = 1 << 24

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _guarded_buffer(size: int) -> Buffer:
    """A buffer that is followed by a guard page, so that an overrun faults as on a device."""
    usable = size + -size % mmap.PAGESIZE
    try:
        memory = mmap.mmap(-1, usable + mmap.PAGESIZE, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    guard = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + usable
    _protect(guard, mmap.PAGESIZE, 0)
    return Buffer(guard - size, size, memory)


class _PoisoningPool(Pool):
    def __init__(self) -> None:
        super().__init__(self._obtain_guarded, spare_limit=min(MEMORY.limit // 16, 1 << 28))

    def _obtain_guarded(self, size: int) -> Buffer:
        check_room(size, self)
        return _guarded_buffer(size)

    def take(self, size: int) -> Lease:
        lease = super().take(size)
        ctypes.memset(lease.buffer.address, POISON, min(size, POISONED_BYTES))
        return lease


class Emulator(Device):
    def __init__(self) -> None:
        self._driver = driver = Library(scheduler_module())
        self._host_status = (ctypes.c_int64 * Status.SIZE)()
        status = ctypes.addressof(self._host_status)
        settings = driver.function("settings", ctypes.c_void_p)()
        self._settings = (ctypes.c_int64 * Settings.SIZE).from_address(settings)
        self._settings[Settings.HOST_CAUSE] = status + 8 * Status.CAUSE
        self._counters = once(self._start_counters)
        functions = [driver.address(name) for name in ("launch", "copy", "copy", "fill", "query")]
        super().__init__(functions, PROCESSORS, _PoisoningPool(), status)

    def _start_counters(self) -> Library:
        library, settings = Library(counters_module()), ctypes.addressof(self._settings)
        start = library.function("arr_start_counters", None, ctypes.c_void_p)
        start(settings + 8 * Settings.TOUCHED)
        library.publish()
        return library

    def active(self) -> AbstractContextManager[object]:
        self._settings[Settings.RANDOM] = int(os.environ.get("ARR_EMU_SEED", 0))
        return nullcontext()

    def load(self, module: Listing, kernels: Sequence[str]) -> tuple[list[int], object]:
        if not kernels:
            return [], None
        if "arr_count_steps" in module.imports or "arr_count_access" in module.imports:
            self._counters()
        # Emulated kernels spend longer in LLVM's optimiser than they would save by it.
        library = Library(module, level=0)
        return [library.address(name) for name in kernels], library

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def drain(self, stream: int = 0) -> None:
        """A launch returns only when it is done."""

    def drain_all(self) -> None:
        self.drain()

    def locate(self, address: int) -> int | None:
        return self.number

    def cancel(self, cause_address: int) -> None:
        """The scheduler looks at the host's status itself."""

    def describe_error(self, code: int) -> str:
        return "threads wait for each other in vain" if code == DEADLOCK else "a launch is invalid"
