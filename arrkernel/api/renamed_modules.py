"""Keeps the module paths of release 0.1.0 importable, for programs and pickles that name them."""

from __future__ import annotations

import importlib
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

_NOTEBOOK = ("assist", "cell", "flags", "magic", "names", "report", "session")
_API = ("display", "function", "program", "progress", "routine")
RENAMED = {
    **{f"arrkernel.{name}": f"arrkernel.notebook.{name}" for name in _NOTEBOOK},
    **{f"arrkernel.{name}": f"arrkernel.api.{name}" for name in _API},
    "arrkernel.blocks": "arrkernel.command.test_blocks",
    "arrkernel.device": "arrkernel.api.device_arrays",
    "arrkernel.packing": "arrkernel.api.pickling",
    "arrkernel.reuse": "arrkernel.api.compile_cache",
    "arrkernel.testing": "arrkernel.command.test_runner",
    "arrkernel.traced": "arrkernel.api.jit",
    "arrc.embedded": "arrc.tracing",
    "arrc.embedded.trace": "arrc.tracing.trace",
}


class RenamedModules(Loader):
    """An import hook that answers for an old name with the renamed module itself."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in RENAMED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(RENAMED[module.__name__])
