"""All that touches Numba CUDA: compiling kernels, its context, its memory and its modules.

Host code launches through the driver's own entry points, which costs a tenth of what Numba's
dispatcher does. Nothing here compiles Python, so Numba's limits on NumPy's version do not apply.

    LLVM IR --NVVM--> PTX --nvJitLink--> cubin --driver--> loaded kernels

A card that is newer than the toolkit gets the PTX, which its driver compiles.
"""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from cuda.bindings import driver as bindings
from cuda.bindings import nvjitlink
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda
from numba.cuda.cudadrv import nvvm
from numba.cuda.cudadrv.driver import CudaAPIError

from arrc.codegen.gpu.nvvm import Cuda, nvvm_text
from arrc.codegen.llvm import Listing, Module
from arrc.codegen.records import Status
from arrc.diagnostics import BackendError, RunError
from arrc.runtime import background
from arrc.runtime.cache import cached
from arrc.runtime.cuda_driver import OLDEST_CAPABILITY, cuda_version
from arrc.runtime.device import Device
from arrc.runtime.pool import Buffer, Pool, address_of

if getattr(cuda, "implementation", None) != "NVIDIA":
    raise ImportError("Numba has only its old built-in CUDA target")
try:
    nvvm.NVVM(), nvjitlink.version()
except RuntimeError as error:  # As when PyTorch has replaced CUDA 12's bindings with those of 13.
    raise ImportError("NVIDIA's compilers are missing for this version of CUDA") from error

_FOR_HOST_CODE = (
    "cuLaunchKernel",
    "cuMemcpyDtoH_v2",
    "cuMemcpyHtoD_v2",
    "cuMemsetD8Async",
    "cuStreamQuery",
)
# Members of the driver's enumerations.
_OUT_OF_MEMORY, _NON_BLOCKING, _POINTER_DEVICE_ORDINAL = 2, 1, 9
_UNCHECKED_STACK = 1 << 13  # For the kernel's own frame, and those below the deepest check.
_USE_CUDA_12 = "install arrkernel with its `cuda12` extra"
_RESIDENT_BLOCKS = re.compile(r"\.minnctapersm \d+")


def ptx(module: Module | Listing, architecture: int) -> str:
    """As Numba's `compile_ir`, but an error shows the compiler's log."""
    source = nvvm_text(module, nvvm.NVVM().data_layout, nvvm.NVVM().get_ir_version())
    unit = nvvm.CompilationUnit({"arch": f"compute_{architecture}"})
    try:
        unit.add_module(source.encode())
        unit.verify()
        unit.lazy_add_module(nvvm.LibDevice().get())
        return str(unit.compile().decode().rstrip("\0"))
    except nvvm.nvvmError as error:
        problem = f"NVIDIA's compiler failed for compute_{architecture}, with {error}"
        raise BackendError(f"{problem}:\n{unit.get_log().strip()}") from error


def assemble(text: str, architecture: int) -> tuple[bytes, str]:
    """The cubin for some PTX, and the assembler's account of registers and spills.

    A kernel's wish for several resident blocks is dropped if it would cost spills.
    """
    options = LinkerOptions(arch=f"sm_{architecture}", ptxas_options=["-v"], verbose=True)
    try:
        linker = Linker(ObjectCode.from_ptx(text.encode()), options=options)
        cubin, report = bytes(linker.link("cubin").code), linker.get_info_log()
    except nvjitlink.nvJitLinkError as error:
        raise BackendError(f"NVIDIA's assembler failed for sm_{architecture}: {error}") from error
    if _RESIDENT_BLOCKS.search(text) and re.search(r"[1-9]\d* bytes spill", report):
        return assemble(_RESIDENT_BLOCKS.sub("", text), architecture)
    return cubin, report


class Target:
    """What the installed toolkit builds for a card of some compute capability, such as 75."""

    def __init__(self, capability: int) -> None:
        known = (n for n in range(capability, OLDEST_CAPABILITY - 1, -1) if _nvvm_knows(n))
        if (architecture := next(known, None)) is None:
            problem = f"its compute capability, {capability / 10}, is too old"
            if capability < OLDEST_CAPABILITY:
                raise BackendError(f"{problem}; the least is {OLDEST_CAPABILITY / 10}")
            raise BackendError(f"{problem} for this version of CUDA; {_USE_CUDA_12}")
        # NVVM's `version` is the same in CUDA 12 and 13, but its PTX starts by naming the release.
        empty = ptx(Cuda.new_module(), architecture)
        self.architecture, self._toolkit = architecture, (empty, nvjitlink.version())
        self.gets_cubin = architecture == capability and _assembles(empty, architecture)

    def build(self, module: Module | Listing) -> Any:
        """The module as the driver loads it: a cubin, or PTX if the toolkit predates the card."""
        key, architecture = repr((self._toolkit, self.gets_cubin, str(module))), self.architecture
        if not self.gets_cubin:
            return ObjectCode.from_ptx(cached(key, lambda: ptx(module, architecture).encode()))
        cubin = cached(key, lambda: assemble(ptx(module, architecture), architecture)[0])
        return ObjectCode.from_cubin(cubin)


def _nvvm_knows(architecture: int) -> bool:
    return bool(nvvm.NVVM().check_options([f"-arch=compute_{architecture}"]))


def _assembles(text: str, architecture: int) -> bool:
    """Another library may have pinned an nvJitLink that is too old for our NVVM's PTX."""
    try:
        assemble(text, architecture)
    except BackendError:
        return False
    return True


class Gpu(Device):
    """The device of Numba's current context. Our work is on its default stream."""

    def __init__(self, driver: ctypes.CDLL) -> None:
        self._driver, self._process = driver, os.getpid()
        runs, installed = cuda_version(driver), nvjitlink.version()[0]
        if runs < installed:
            remedy = "update it" if runs < 12 else _USE_CUDA_12
            raise BackendError(f"the driver is for CUDA {runs}, not {installed}; {remedy}")
        self._context = context = cuda.current_context()
        major, minor = context.device.compute_capability
        self._target, self.number = Target(10 * major + minor), int(context.device.id)
        self._handle = ctypes.c_void_p()
        self._call("cuCtxGetCurrent", ctypes.byref(self._handle))
        self._urgent = self._urgent_stream()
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

    def _urgent_stream(self) -> ctypes.c_void_p:
        """A stream for `cancel`. At the usual priority, it would queue behind a kernel's blocks."""
        least, greatest, stream = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
        self._call("cuCtxGetStreamPriorityRange", ctypes.byref(least), ctypes.byref(greatest))
        self._call("cuStreamCreateWithPriority", ctypes.byref(stream), _NON_BLOCKING, greatest)
        return stream

    def _allocate(self, size: int) -> Buffer:
        if size > self._capacity:
            raise MemoryError
        for _ in range(2):
            try:
                owners = [self._context.memalloc(size)]
            except CudaAPIError as error:
                if error.code != _OUT_OF_MEMORY:
                    problem = self.describe_error(error.code)
                    raise RunError(f"the device failed: {problem}") from None
                background.run(lambda: None)  # Waits for the buffers that are still being freed.
            else:
                buffer = Buffer(owners[0].device_pointer_value, size, None)
                self._after_death(buffer, owners.clear)
                return buffer
        raise MemoryError

    def _after_death(self, owner: object, release: Callable[[], object]) -> None:
        """Numba's finalisers are Python code, in which a Ctrl-C would be lost."""

        def release_in_context() -> None:
            with self.active():
                release()

        background.after_death(owner, release_in_context)

    @contextmanager
    def active(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise BackendError("CUDA does not survive a fork; start processes with `spawn`")
        self._call("cuCtxPushCurrent_v2", self._handle)
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    def load(self, module: Listing, kernels: Sequence[str]) -> tuple[list[int], object]:
        if not kernels:
            return [], None
        image = background.run(lambda: self._target.build(module))
        try:
            loaded = self._context.create_module_image(image)
            functions = [loaded.get_function(name) for name in kernels]
        except Exception as error:  # `cuda.core` has no public class for these in all versions.
            self.drain()  # An earlier, sticky error is the better explanation.
            raise BackendError(f"the driver could not load the kernels: {error}") from error
        handles, owner = [int(function.handle) for function in functions], _Loaded()
        self._after_death(owner, partial(self._unload, loaded.handle, functions))
        return handles, owner

    def _unload(self, module_handle: object, functions: list[Any]) -> None:
        functions.clear()
        self._context.modules.pop(module_handle, None)

    def copy(self, target: int, source: int, size: int) -> None:
        if size:
            self._call("cuMemcpy", target, source, size)

    def drain(self, stream: int = 0) -> None:
        self._call("cuStreamSynchronize", stream)

    def drain_all(self) -> None:
        self._call("cuCtxSynchronize")

    def locate(self, address: int) -> int | None:
        number, pointer = ctypes.c_int(), ctypes.c_void_p(address)
        query = self._driver.cuPointerGetAttribute
        if query(ctypes.byref(number), _POINTER_DEVICE_ORDINAL, pointer):
            self.drain()  # Raises, if a sticky error is the cause.
            return None
        return number.value

    def reserve_stacks(self, size: int) -> bool:
        """The driver sets memory aside for every thread that can be resident."""
        limit = bindings.CUlimit.CU_LIMIT_STACK_SIZE
        return not bindings.cuCtxSetLimit(limit, size + _UNCHECKED_STACK)[0]

    def cancel(self, cause_address: int) -> None:
        self._call("cuMemsetD8Async", cause_address, 0xFF, 8, self._urgent)
        self._call("cuStreamSynchronize", self._urgent)

    def describe_error(self, code: int) -> str:
        """An error is sticky if the driver now gives it for anything, such as a query."""
        name = ctypes.c_char_p()
        self._driver.cuGetErrorName(int(code), ctypes.byref(name))
        problem = name.value.decode() if name.value else f"CUDA error {code}"
        if self._driver.cuStreamQuery(None) != code:
            return problem
        return f"{problem}, from a kernel of any library; CUDA works again only if Python restarts"


class _Loaded:
    """Stands for loaded kernels, whose module is unloaded after this object dies."""
