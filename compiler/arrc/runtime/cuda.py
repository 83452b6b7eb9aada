"""All that touches Numba CUDA: compiling kernels, its context, its memory and its modules.

Host code launches through the driver's own entry points, which costs a tenth of what Numba's
dispatcher does. Nothing here compiles Python, so Numba's limits on NumPy's version do not apply.
"""

from __future__ import annotations

import ctypes
import os
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda
from numba.cuda.cudadrv import nvvm
from numba.cuda.cudadrv.driver import CudaAPIError

from arrc.codegen.gpu.nvvm import nvvm_text
from arrc.codegen.llvm import Module
from arrc.codegen.records import Status
from arrc.diagnostics import BackendError, RunError
from arrc.runtime.cache import cached
from arrc.runtime.device import Device
from arrc.runtime.pool import Buffer, Pool, address_of

if getattr(cuda, "implementation", None) != "NVIDIA":
    raise ImportError("Numba has only its old built-in CUDA target")

OLDEST_CAPABILITY = (7, 0)
_FOR_HOST_CODE = (
    "cuLaunchKernel",
    "cuMemcpyDtoH_v2",
    "cuMemcpyHtoD_v2",
    "cuMemsetD8Async",
    "cuStreamQuery",
)
_NON_BLOCKING = 1
_RESIDENT_BLOCKS = re.compile(r"\.minnctapersm \d+")


def ptx(module: Module, architecture: int) -> str:
    source = nvvm_text(module, nvvm.NVVM().data_layout, nvvm.NVVM().get_ir_version())
    return str(nvvm.compile_ir(source, arch=f"compute_{architecture}").decode().rstrip("\0"))


def assemble(text: str, architecture: int) -> tuple[bytes, str]:
    """The cubin for some PTX, and the assembler's account of registers and spills.

    A kernel's wish for several resident blocks is dropped if it would cost spills.
    """
    options = LinkerOptions(arch=f"sm_{architecture}", ptxas_options=["-v"], verbose=True)
    linker = Linker(ObjectCode.from_ptx(text.encode()), options=options)
    cubin, report = bytes(linker.link("cubin").code), linker.get_info_log()
    if _RESIDENT_BLOCKS.search(text) and re.search(r"[1-9]\d* bytes spill", report):
        return assemble(_RESIDENT_BLOCKS.sub("", text), architecture)
    return cubin, report


class Gpu(Device):
    """The device of Numba's current context. Our work is on its default stream."""

    def __init__(self) -> None:
        self._driver, self._process = ctypes.CDLL("libcuda.so.1"), os.getpid()
        self._context = context = cuda.current_context()
        major, minor = context.device.compute_capability
        if (major, minor) < OLDEST_CAPABILITY:
            raise BackendError(f"its compute capability is {major}.{minor}; 7.0 is the least")
        self._architecture = 10 * major + minor
        self._handle, self._urgent = ctypes.c_void_p(), ctypes.c_void_p()
        self._call("cuCtxGetCurrent", ctypes.byref(self._handle))
        self._call("cuStreamCreate", ctypes.byref(self._urgent), _NON_BLOCKING)
        self._pinned = context.memhostalloc(8 * Status.SIZE, mapped=True)
        self._capacity = context.get_memory_info().total
        super().__init__(
            [address_of(self._driver[name]) for name in _FOR_HOST_CODE],
            context.device.MULTIPROCESSOR_COUNT,
            Pool(self._allocate, spare_limit=self._capacity // 8),
            int(self._pinned.host_pointer),
        )

    def _call(self, name: str, *args: Any) -> None:
        words = (ctypes.c_void_p(arg) if isinstance(arg, int) else arg for arg in args)
        if error := getattr(self._driver, name)(*words):
            raise RunError(f"the device failed: {self.describe_error(error)}")

    def _allocate(self, size: int) -> Buffer:
        if size > self._capacity:
            raise MemoryError
        try:
            memory = self._context.memalloc(size)
        except CudaAPIError as error:
            raise MemoryError from error
        return Buffer(memory.device_pointer_value, size, memory)

    @contextmanager
    def active(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise BackendError("CUDA does not survive a fork; start processes with `spawn`")
        self._call("cuCtxPushCurrent_v2", self._handle)
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    def load(self, module: Module, kernels: list[str]) -> tuple[list[int], object]:
        if not kernels:
            return [], None
        target = self._architecture
        key = repr((nvvm.NVVM().get_version(), target, str(module)))
        cubin = cached(key, lambda: assemble(ptx(module, target), target)[0])
        loaded = self._context.create_module_image(ObjectCode.from_cubin(cubin))
        functions = _Functions(loaded.get_function(name) for name in kernels)
        weakref.finalize(functions, self._context.modules.pop, loaded.handle, None).atexit = False
        return [int(function.handle) for function in functions], functions

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            self._call("cuMemcpy", target, source, size)

    def drain(self, stream: int = 0) -> None:
        self._call("cuStreamSynchronize", stream)

    def cancel(self, cause_address: int) -> None:
        self._call("cuMemsetD8Async", cause_address, 0xFF, 8, self._urgent)
        self._call("cuStreamSynchronize", self._urgent)

    def describe_error(self, code: int) -> str:
        name = ctypes.c_char_p()
        self._driver.cuGetErrorName(code, ctypes.byref(name))
        return name.value.decode() if name.value else f"CUDA error {code}"


class _Functions(list[Any]):
    """Loaded kernels, whose module is unloaded with this list."""
