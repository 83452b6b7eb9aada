"""Questions about failure and effects that several passes ask, and bounds checks as statements."""

from __future__ import annotations

from functools import reduce

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import bounds_message, can_refuse, is_effect
from arrc.ir.builder import Builder
from arrc.ir.prims import AND, LE, LT
from arrc.ir.traverse import bodies_of, walk
from arrc.ir.types import TRUE, ZERO, Atom


def is_checked(op: ir.Index | ir.Update) -> bool:
    return any(isinstance(subscript, ir.Checked) for subscript in op.subscripts)


def has_effects(*blocks: ir.Body) -> bool:
    """Whether an assertion or a trace would be lost with these blocks."""
    return any(is_effect(statement.op) for block in blocks for statement in walk(block))


def prints(statement: ir.Statement) -> bool:
    return any(isinstance(s.op, ir.Trace) for s in walk(ir.Body((), (statement,), ())))


def may_fail(op: ir.Op) -> bool:
    """Whether `op` has a check, a trace or a loop that may not end, at any depth."""
    match op:
        case ir.Apply():
            return can_refuse(op)
        case ir.Index() | ir.Update():
            return is_checked(op)
        case ir.Assert() | ir.Trace() | ir.Call() | ir.Loop(count=None):
            return True
        case _:
            return any(may_fail(s.op) for block in bodies_of(op) for s in block.statements)


def may_overwrite(op: ir.Op) -> bool:
    """Whether `op` may overwrite an array that it did not make."""
    if isinstance(op, ir.Parallel):
        return any(output.into for output in op.outputs)
    if isinstance(op, (ir.If, ir.Loop)):
        return any(may_overwrite(s.op) for block in bodies_of(op) for s in block.statements)
    return isinstance(op, ir.Update)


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
