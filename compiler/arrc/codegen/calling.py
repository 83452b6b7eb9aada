"""The calling convention, which is the same on the host, in a CPU's thread and in a GPU's.

    {i1 failed, results...} @f(context, arguments...)

A scalar is a register. An array is dense, and is its buffer's handle and its address; its sizes are
scalars of their own. Each array comes with a reference, which the receiver releases.

The *context* is the record of whoever runs the code: its heap, then `Call.STATUS` and
`Call.STACK_LIMIT`. A recursive function compares its frame's address with that limit, so a stack
that runs out is an ordinary failure.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence

from arrc.codegen.llvm import BIT, INT, POINTER, VOID, WORD, Code, Listing, Module, Value, constant
from arrc.codegen.records import Call, Record
from arrc.codegen.scalars import register_type
from arrc.codegen.unit import ENTRY, Unit
from arrc.ir import nodes as ir
from arrc.ir.types import Atom

CONTEXT_WORDS = Call.STACK_LIMIT + 1
LINKS = "links"

# Left for the frames of kernels, of C and of Python's callbacks, below the deepest checked one.
_RESERVED_STACK = 1 << 18
# `ulimit -s unlimited` would let a recursion without an end take all memory.
_LARGEST_STACK = 1 << 28


def register_types(atoms: Iterable[Atom]) -> list[str]:
    return [
        type
        for atom in atoms
        for type in ([POINTER, POINTER] if atom.is_array else [register_type(atom.scalar)])
    ]


def result_type(function: ir.Function) -> str:
    return "{" + ", ".join([BIT, *register_types(function.body.results)]) + "}"


def define(unit: Unit, module: Module) -> Code:
    params = [POINTER, *register_types(unit.staged.body.params)]
    linkage = "" if unit.name == ENTRY else "internal"
    return module.define(unit.name, result_type(unit.staged), params, linkage, "noinline nounwind")


def return_values(code: Code, values: Sequence[Value] | None) -> None:
    """With None, it returns that the function has failed."""
    whole = Value(code.result, "undef")
    for k, value in enumerate([constant(BIT, values is None), *(values or ())]):
        whole = code.emit(code.result, f"insertvalue {whole}, {value}, {k}")
    code.ret(whole)


def frame_address(code: Code) -> Value:
    return code.cast("ptrtoint", code.stack(1, 1), WORD)


def linked(code: Code, number: int) -> Value:
    """An address from the module's table of links."""
    return Record(code, Value(POINTER, "@table", code)).get(number, POINTER)


def finished(unit: Unit, module: Module) -> Listing:
    """The module with its table of links, and a function that tells the runtime where that is."""
    if count := len(unit.tables.links):
        module.declarations["table"] = f"@table = internal global [{count} x i64] zeroinitializer"
        module.define(LINKS, POINTER, []).ret(Value(POINTER, "@table"))
    return module.listing()


def stack_module() -> Module:
    """`arr_stack_limit`: how low the thread's stack may go. Asking is slow, so it is remembered."""
    module = Module()
    module.declarations["key"] = "@key = internal global i64 0"
    key = Value(POINTER, "@key")
    code = module.define("arr_start_stacks", VOID, [])
    code.call("pthread_key_create", INT, key, constant(POINTER, 0))
    code.ret()

    code = module.define("arr_stack_limit", WORD, [])
    known = code.call("pthread_getspecific", WORD, code.load(WORD, key))
    with code.when(known.ne(0)):
        code.ret(known)
    here = frame_address(code)
    limit = code.slot(here - _RESERVED_STACK // 2)
    if hasattr(ctypes.CDLL(None), "pthread_getattr_np"):
        attributes, extent = code.stack(256), Record(code, code.stack(16))
        thread = code.call("pthread_self", WORD)
        with code.when(code.call("pthread_getattr_np", INT, thread, attributes).eq(0)):
            code.call("pthread_attr_getstack", INT, attributes, extent.at(0), extent.at(1))
            code.call("pthread_attr_destroy", INT, attributes)
            reserved = code.min(extent.get(1) // 2, _RESERVED_STACK)
            limit.set(code.max(extent.get(0) + reserved, here - _LARGEST_STACK))
    code.call("pthread_setspecific", INT, code.load(WORD, key), limit.get())
    code.ret(limit.get())
    return module
