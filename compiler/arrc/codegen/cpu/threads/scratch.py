"""Buffers that a thread allocates at every point: on its stack, or the same ones again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from arrc.codegen.emitter import NULL
from arrc.codegen.llvm import POINTER, VOID, WORD, Code, Module, Value
from arrc.codegen.records import Header, Record
from arrc.codegen.refcounts import Ownership
from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Const

KEPT_BUFFERS = 2  # For each site: a loop makes its next state while it still reads the last.


def constant_bytes(extents: Sequence[ir.Extent]) -> int | None:
    """The size of the largest extent, if all their sizes are constants."""
    largest = 0
    for extent in extents:
        size = extent.element.size
        for dim in extent.shape:
            if not isinstance(dim, Const):
                return None
            size *= max(dim.value, 0)
        largest = max(largest, size)
    return largest


def confined_allocations(ownership: Ownership, body: ir.Body) -> Iterator[ir.Statement]:
    """The allocations whose memory is dead by the time that they run again."""
    allocations = [s for s in body.statements if isinstance(s.op, ir.Alloc)]
    if allocations and set(body.params).issuperset(ownership.last_uses(body).get(None, ())):
        yield from allocations
    for statement in body.statements:
        for inner in bodies_of(statement.op):
            yield from confined_allocations(ownership, inner)


def reuse(code: Code, heap: Value, site: Value, size: Value) -> Value:
    """Like `arr_allocate`. `site` holds references to its last buffers, which are null at first."""
    if "reuse" not in code.module.functions:
        _define_reuse(code.module)
    return code.call("reuse", POINTER, heap, site, size)


def _define_reuse(module: Module) -> None:
    code = module.define("reuse", POINTER, [POINTER, POINTER, WORD], "internal", "noinline")
    heap, site, size = code.params[0], Record(code, code.params[1]), code.params[2]
    kept = [site.inner(k) for k in range(KEPT_BUFFERS)]
    for buffer in kept:
        with code.when(buffer.address.ne(NULL)):
            is_free = buffer.get(Header.REFERENCES).eq(1)
            with code.when(is_free & (buffer.get(Header.BYTES) >= size)):
                buffer.set(Header.REFERENCES, 2)
                code.ret(buffer.address)
    code.call("arr_release", VOID, heap, kept[-1].address)
    fresh = code.call("arr_allocate", POINTER, heap, size)
    for k, handle in enumerate([fresh, *(buffer.address for buffer in kept[:-1])]):
        site.set(k, handle)
    with code.when(fresh.ne(NULL)):
        Record(code, fresh).set(Header.REFERENCES, 2)
    code.ret(fresh)
