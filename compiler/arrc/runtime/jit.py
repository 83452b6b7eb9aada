"""Turns LLVM IR into machine code for this processor, and loads it."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from arrc.codegen.llvm import Module
from arrc.runtime.cache import cached

_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@cache
def processor() -> tuple[str, str]:
    """The name and the features of the processor that code is built for."""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _new_machine(level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(name, features, level, "pic", "small")


_machine = cache(_new_machine)


def optimised(text: str, level: int = 2) -> Any:
    """The module after LLVM's passes.

    The code comes simplified and vectorised, so the standard pipeline would double the time to
    compile it and gain nothing. Only the emulator's coroutines need that.
    """
    with _lock:
        machine = _machine(level)
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(level)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        builder = llvm.create_pass_builder(machine, options)
        if "@llvm.coro." in text:
            passes = builder.getModulePassManager()
        else:
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.add_loop_rotate_pass()
        passes.run(module, builder)
        return module


def object_code(text: str, level: int) -> bytes:
    with _lock:
        code: bytes = _machine(level).emit_object(optimised(text, level))
        return code


class Library:
    """A loaded module, which is unloaded with this object."""

    def __init__(self, module: Module, level: int = 2) -> None:
        text = str(module)
        key = repr((llvmlite.__version__, processor(), level, text))
        code = cached(key, lambda: object_code(text, level))
        with _lock:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(0))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with _lock:
            address: int = self._engine.get_function_address(name)
        assert address, name
        return address

    def function(self, name: str, result: Any, *params: Any) -> Any:
        """A ctypes function, which releases the GIL."""
        return ctypes.CFUNCTYPE(result, *params)(self.address(name))

    def publish(self, names: Iterable[str]) -> None:
        """Lets modules that are loaded later call these functions."""
        for name in names:
            llvm.add_symbol(name, self.address(name))
