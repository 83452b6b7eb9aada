"""From an IR function to something that runs: chooses a back end and takes the IR through it.

Passes and back ends are imported on first use, since that takes longer than a compilation.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, cast

from arrc.diagnostics import BackendError
from arrc.ir.fingerprint import fingerprint
from arrc.ir.nodes import Function
from arrc.runtime import cuda_driver
from arrc.runtime.constants import Constant, WithConstants, without_constants
from arrc.runtime.executable import Executable
from arrc.runtime.locks import COMPILING
from arrc.stack import with_room

if TYPE_CHECKING:
    from arrc.runtime.device import Device
    from arrc.runtime.linker import Loaded
    from arrc.runtime.profiler import Profiler

BACKENDS = ("auto", "cuda", "cpu", "cuda-emu", "interp")
SHOWN_ARCHITECTURE = 90
_NO_DRIVER = "there is no NVIDIA driver on this machine"
ON_WINDOWS = (
    "arrkernel cannot run compiled code on Windows itself. Run `wsl --install` in PowerShell, and "
    "install arrkernel inside WSL 2, where NVIDIA GPUs are available too. Only the slow back end "
    "`interp` works here."
)


def resolve_backend(name: str) -> str:
    """The back end that `name` stands for here.

    Raises ValueError for an unknown name, and BackendError for `cuda` without a usable GPU.
    """
    if name == "auto":
        name = os.environ.get("ARR_BACKEND") or "auto"
    if name not in BACKENDS:
        raise ValueError(f"unknown backend {name!r}; choose from {', '.join(BACKENDS)}")
    if sys.platform == "win32" and name != "interp":
        raise BackendError(ON_WINDOWS)
    if name == "cuda":
        device(name)
    if name != "auto":
        return name
    with COMPILING:
        return _best_backend()


@cache
def _best_backend() -> str:
    problem = backend_problem("cuda")
    if problem and cuda_driver.library():
        print(f"arrkernel: using the CPU, since {problem}", file=sys.stderr)
    return "cpu" if problem else "cuda"


@cache
def backend_problem(name: str) -> str | None:
    """Why a back end does not work on this machine, or None if it does."""
    from arrc.selftest import passes_self_test

    if name == "cuda" and not cuda_driver.library():
        return _NO_DRIVER
    try:
        passed = passes_self_test(lambda function: build(function, name))
    except BackendError as error:
        return error.message
    except Exception as error:
        return f"the self-test of `{name}` failed: {error}"
    return None if passed else f"the self-test of `{name}` gave a wrong result"


def build(function: Function, backend: str, disable: Collection[str] = ()) -> Executable:
    """Compiles a staged function for a resolved back end. `interp` runs it unoptimised."""
    function, constants = without_constants(function)
    with COMPILING:
        executable = _executable(function, backend, disable)
    if not constants:
        return executable
    return WithConstants(executable, [_constant(each, backend, disable) for each in constants])


def build_profiled(function: Function, backend: str, disable: Collection[str] = ()) -> Profiler:
    """As `build`, with a probe for each kernel. Top-level constants are computed without."""
    if backend == "interp":
        hint = "Use `cpu` or `cuda` for times, or `cuda-emu` for the GPU's counts."
        raise BackendError("the back end `interp` has no kernels to profile", None, hint)
    from arrc.runtime.profiler import Profiler
    from arrc.translate import load_profiled

    function, constants = without_constants(function)
    with COMPILING:
        loaded = load_profiled(function, backend, disable, _device_of(backend))
        executable = _native(function, backend, loaded)
    values = [_constant(each, backend, disable) for each in constants]
    return Profiler(WithConstants(executable, values), loaded.probes)


def check_support(function: Function) -> None:
    """Raises what compiling a staged function would: `Unsupported`, for some derivatives."""
    from arrc.passes.differentiate import differentiate

    pending = [function]
    for each in pending:
        if check_support not in each.cache:
            differentiate(each)
            pending += fingerprint(each).callees[1:]
            each.cache[check_support] = True


def _constant(function: Function, backend: str, disable: Collection[str]) -> Constant:
    if (key := (Constant, backend, frozenset(disable))) not in function.cache:
        executable = with_room(lambda: build(function, backend, disable))
        function.cache.setdefault(key, Constant(executable, _device_of(backend)))
    return cast(Constant, function.cache[key])


def _device_of(backend: str) -> Device | None:
    return device(backend) if backend.startswith("cuda") else None


def _executable(function: Function, backend: str, disable: Collection[str]) -> Executable:
    if backend == "interp":
        from arrc.passes.differentiate import differentiate
        from arrc.runtime.interpreter import Interpreted

        return Interpreted(function, differentiate)
    from arrc.translate import load

    return _native(function, backend, load(function, backend, disable, _device_of(backend)))


def _native(function: Function, backend: str, loaded: Loaded) -> Executable:
    if backend == "cpu":
        from arrc.runtime.cpu import CpuFunction

        return CpuFunction(function, loaded)
    from arrc.runtime.gpu import GpuFunction

    return GpuFunction(function, loaded, device(backend))


def llvm_text(function: Function, backend: str, disable: Collection[str] = ()) -> str:
    """The LLVM IR of the host code and kernels."""
    from arrc.translate import translations

    return "\n; A function that is called\n".join(
        f"; Host code\n{each.host}\n; Kernels\n{each.device}" if each.device else str(each.host)
        for each in translations(function, "cpu" if backend == "interp" else backend, disable)
    )


def ptx_text(function: Function, disable: Collection[str] = ()) -> str:
    """The PTX of the kernels. It needs the `cuda` extra, but no GPU."""
    from arrc.translate import translations

    units = translations(function, "cuda", disable)
    launching = [each for each in units if each.device_kernels] or units[:1]
    return "\n".join(_cuda().ptx(each.device, SHOWN_ARCHITECTURE) for each in launching)


def cuda_extra() -> str | None:
    """The extra that suits this machine's driver, card and packages; None without a driver."""
    library = cuda_driver.library()
    return cuda_driver.needed_extra(library) if library else None


def _cuda() -> ModuleType:
    try:
        from arrc.runtime import cuda
    except ImportError as error:
        problem = f"numba-cuda is missing or unusable ({error})"
        extra = cuda_extra() or "cuda"
        raise BackendError(f"{problem}; install arrkernel with its `{extra}` extra") from None
    return cuda


def device(backend: str) -> Device:
    """The GPU or the emulator, started on first use."""
    with COMPILING:
        return _start_gpu() if backend == "cuda" else _start_emulator()


@cache
def _start_gpu() -> Device:
    hint = "The back end `cpu` needs no GPU, and `cuda-emu` runs the GPU's kernels without one."
    if not cuda_driver.library():
        raise BackendError(f"the back end `cuda` needs a GPU, but {_NO_DRIVER}", None, hint)
    cuda = _cuda()
    try:
        gpu: Device = cuda.Gpu(cuda_driver.library())
    except Exception as error:
        raise BackendError(f"the GPU cannot be used: {str(error).strip()}", None, hint) from None
    return gpu


@cache
def _start_emulator() -> Device:
    from arrc.runtime.emulator import Emulator

    return Emulator()
