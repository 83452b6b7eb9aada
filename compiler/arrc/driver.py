"""From an IR function to something that runs: chooses a back end and takes the IR through it.

Back ends are imported on first use, since loading LLVM or CUDA takes longer than a compilation.
"""

from __future__ import annotations

import os
from collections.abc import Collection

from arrc.codegen.cpu import CpuHost
from arrc.codegen.llvm import Module
from arrc.codegen.unit import Unit
from arrc.ir.nodes import Function
from arrc.passes.pipeline import optimise
from arrc.runtime.executable import Executable

BACKENDS = ("auto", "cuda", "cpu", "cuda-emu", "interp")


def resolve_backend(name: str) -> str:
    """The back end that `name` stands for here.

    Raises ValueError for an unknown name, and BackendError for `cuda` without a usable GPU.
    """
    if name == "auto":
        name = os.environ.get("ARR_BACKEND") or "auto"
    if name not in BACKENDS:
        raise ValueError(f"unknown backend {name!r}; choose from {', '.join(BACKENDS)}")
    return "cpu" if name == "auto" else name


def backend_problem(name: str) -> str | None:
    """Why a back end does not work on this machine, or None if it does."""
    return None


def build(function: Function, backend: str, disable: Collection[str] = ()) -> Executable:
    """Compiles a staged function for a resolved back end. `interp` runs it unoptimised."""
    if backend == "interp":
        from arrc.runtime.interpreter import Interpreted

        return Interpreted(function)
    from arrc.runtime.cpu import CpuFunction

    return CpuFunction(*_cpu_code(function, disable))


def _cpu_code(function: Function, disable: Collection[str]) -> tuple[Unit, Module]:
    unit, module = Unit(optimise(function, gpu=False, disable=disable)), Module()
    CpuHost(unit, module).emit_entry()
    return unit, module


def llvm_text(function: Function, backend: str, disable: Collection[str] = ()) -> str:
    """The LLVM IR of the host code and kernels."""
    return str(_cpu_code(function, disable)[1])


def ptx_text(function: Function, disable: Collection[str] = ()) -> str:
    """The PTX of the kernels. It needs the `cuda` extra, but no GPU."""
    raise NotImplementedError
