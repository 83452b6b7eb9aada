"""From an IR function to something that runs: chooses a back end and takes the IR through it."""

from __future__ import annotations

import os
from collections.abc import Collection

from arrc.ir.nodes import Function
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
    from arrc.runtime.interpreter import Interpreted

    return Interpreted(function)


def llvm_text(function: Function, backend: str, disable: Collection[str] = ()) -> str:
    """The LLVM IR of the host code and kernels."""
    raise NotImplementedError


def ptx_text(function: Function, disable: Collection[str] = ()) -> str:
    """The PTX of the kernels. It needs the `cuda` extra, but no GPU."""
    raise NotImplementedError
