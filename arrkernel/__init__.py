"""Compiles array programs, in Futhark or as Python lambdas, for the GPU and the CPU.

In a notebook, `%load_ext arrkernel` adds the `%%arr` magic. From Python, `compile` and `load` give
a `Program`, and `jit` compiles a function that is written with `ops`.
"""

from __future__ import annotations

import importlib
import sys
import warnings
from typing import TYPE_CHECKING, Any

from arrc import driver
from arrc.diagnostics import CompileError, Error, RunError
from arrc.values.kinds import Variant
from arrkernel.api.program import Program, compile, load
from arrkernel.api.renamed_modules import RenamedModules

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from arrc.runtime.threads import set_threads
    from arrkernel import ops
    from arrkernel.api.jit import jit
    from arrkernel.api.transforms import (
        checkpoint,
        grad,
        hessian,
        jacfwd,
        jacobian,
        jacrev,
        jvp,
        value_and_grad,
        vjp,
        vmap,
    )

if sys.platform == "win32":
    warnings.warn(driver.ON_WINDOWS, stacklevel=2)

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "Error",
    "Program",
    "RunError",
    "Variant",
    "checkpoint",
    "compile",
    "grad",
    "hessian",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "load",
    "ops",
    "set_threads",
    "value_and_grad",
    "vjp",
    "vmap",
]

sys.meta_path.insert(0, RenamedModules())

# Most notebooks use none of these, so they are imported when first asked for.
_LAZY = {"jit": "arrkernel.api.jit", "set_threads": "arrc.runtime.threads"}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return importlib.import_module("arrkernel.ops")
    if name in __all__:
        return getattr(importlib.import_module(_LAZY.get(name, "arrkernel.api.transforms")), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: InteractiveShell) -> None:
    """What `%load_ext arrkernel` calls."""
    from arrkernel.notebook.magic import install

    install(shell)
