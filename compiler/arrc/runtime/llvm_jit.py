"""The JIT: compiles LLVM IR to an object file for this processor, and links it into the process.

Object files go through the disk cache, so a cache hit only links. LLVM's objects are made and
released on the background thread.
"""

from __future__ import annotations

import ctypes
from functools import cache, cached_property, partial
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from arrc.codegen.llvm import Listing, Module
from arrc.runtime import background
from arrc.runtime.cache import cached
from arrc.runtime.locks import held_across_fork

# Numba takes llvmlite's lock too, on any thread.
held_across_fork(llvm.ffi.lib._lock._lock)


@cache
def processor() -> tuple[str, str]:
    """The name and the features of the processor that code is built for."""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def _machine(level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(name, features, level, "pic", "small")


def optimised(text: str, level: int = 2) -> Any:
    """The module after LLVM's passes.

    The code comes simplified and vectorised, so the standard pipeline would double the time to
    compile it and gain nothing. Only the emulator's coroutines need that.
    """
    machine = _machine(level)
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(level)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, options))
    if "@llvm.coro." in text:
        builder = llvm.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
    return module


def object_code(text: str, level: int) -> bytes:
    code: bytes = _machine(level).emit_object(optimised(text, level))
    return code


_published: dict[str, int] = {}


def _unload(loaded: Any, linker: Any) -> None:
    loaded.close()
    linker.close()


class Library:
    """A loaded module, which is unloaded with this object."""

    def __init__(self, module: Module | Listing, level: int = 2) -> None:
        listing = module.listing() if isinstance(module, Module) else module
        self._wait = background.start(lambda: self._load(listing, level))

    @cached_property
    def addresses(self) -> dict[str, int]:
        """Waits for LLVM, which works while Python goes on."""
        return self._wait()

    def _load(self, module: Listing, level: int) -> dict[str, int]:
        text = str(module)
        key = repr((llvmlite.__version__, processor(), level, text))
        code = cached(key, lambda: object_code(text, level))
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in module.imports & _published.keys():
            builder.import_symbol(name, _published[name])
        for name in module.exports:
            builder.export_symbol(name)
        # Unlike MCJIT, JITLink keeps code and data together in a crowded address space.
        linker = llvm.create_lljit_compiler(_machine(level), use_jit_link=True)
        loaded = builder.link(linker, "library")
        background.after_death(self, partial(_unload, loaded, linker))
        return {name: int(loaded[name]) for name in module.exports}

    def address(self, name: str) -> int:
        return self.addresses[name]

    def function(self, name: str, result: Any, *params: Any) -> Any:
        """A ctypes function, which releases the GIL."""
        return ctypes.CFUNCTYPE(result, *params)(self.address(name))

    def publish(self) -> None:
        """Lets modules that are loaded later call this one's functions."""
        _published.update(self.addresses)
