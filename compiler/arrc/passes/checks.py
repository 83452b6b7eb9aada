"""The bounds checks of an `Index` as an assertion of their own."""

from __future__ import annotations

from functools import reduce

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import bounds_message
from arrc.ir.builder import Builder
from arrc.ir.prims import AND, LE, LT
from arrc.ir.types import TRUE, ZERO, Atom


def assert_in_bounds(builder: Builder, op: ir.Index) -> tuple[ir.Subscript, ...]:
    """Emits the checks of `op` as an assertion, and returns its subscripts without them."""
    tests: list[Atom] = []
    for subscript, size in zip(op.subscripts, op.array.shape):
        if isinstance(subscript, ir.Checked):
            at = subscript.position
            tests += [builder.apply(LE, ZERO, at), builder.apply(LT, at, size)]
    if tests := [test for test in tests if test != TRUE]:
        firsts = [s.start if isinstance(s, ir.Slice) else ir.position(s) for s in op.subscripts]
        inside = reduce(lambda a, b: builder.apply(AND, a, b), tests)
        builder.require(inside, *bounds_message(firsts, op.array.shape))
    return tuple(s.position if isinstance(s, ir.Checked) else s for s in op.subscripts)
