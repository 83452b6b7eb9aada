"""Loads the native support library, which all generated code links to."""

import ctypes

from arrc.codegen.support import support_module
from arrc.runtime.host_memory import MEMORY
from arrc.runtime.llvm_jit import Library
from arrc.runtime.locks import once


class Support:
    """The loaded support library."""

    def __init__(self) -> None:
        self._library = library = Library(support_module(MEMORY.limit), level=1)
        library.publish()
        pointer = ctypes.c_void_p
        # Called like this, it starts with the GIL held, and ctypes raises what it leaves pending.
        prototype = ctypes.PYFUNCTYPE(None, pointer, pointer, pointer, ctypes.c_int64)
        self.run = prototype(library.address("arr_run"))
        self.clear = library.function("arr_clear", None, pointer)


support = once(Support)
