"""The cost model: how much work a statement is, counted in additions.

`cost` prices one operation, and `weight` the code of a body. `repeat_cost` is for the passes that
ask whether computing a value again is cheaper than storing it (rematerialisation). Trip counts and
vector widths are a back end's knowledge, which it multiplies in.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import assert_never

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import Effect, effects
from arrc.ir.analysis.views import is_view
from arrc.ir.traverse import bodies_of, walk
from arrc.ir.types import I64

ACCESS_COST = 2
CALL_COST, LONG_CALL_COST = 256, 1 << 16
# More than any budget for repeated work.
HEAVY = 1000


def cost(op: ir.Op) -> int:
    """The work of an operation, without that of its bodies or of going through an array."""
    match op:
        case ir.Apply():
            return op.prim.cost
        case ir.Index() | ir.Update():
            return ACCESS_COST
        case ir.Call():
            callee = op.function.summary
            return LONG_CALL_COST if callee.has_arrays or callee.recursive else CALL_COST
        case ir.Same() | ir.Transpose() | ir.Reshape() | ir.Constant() | ir.Place():
            return 1
        case ir.Assert() | ir.Trace() | ir.If() | ir.Loop() | ir.Parallel() | ir.Alloc():
            return 1
        case ir.Iota() | ir.Replicate() | ir.Concat() | ir.Copy() | ir.Literal() | ir.Blank():
            return 1
        case ir.Derivative() | ir.CustomAdjoint():
            return 1
        case _:
            assert_never(op)


def weight(body: ir.Body) -> int:
    """The work of a body if everything in it ran once, which also measures its code."""
    return sum(cost(statement.op) for statement in walk(body))


def repeat_cost(statements: Iterable[ir.Statement], read: int = 1) -> int:
    """The work of running statements again, if reading an element or branching costs `read`.

    A statement that loops, calls, writes, makes an array or has an effect is `HEAVY`.
    """
    total = 0
    for statement in statements:
        op = statement.op
        if isinstance(op, ir.If):
            total += read + max(repeat_cost(body.statements, read) for body in bodies_of(op))
        elif isinstance(op, ir.Index):
            total += 0 if is_view(statement) else read
        elif effects(op) & ~Effect.FAILS or isinstance(op, ir.Constant):
            total += HEAVY
        elif not (isinstance(op, ir.Same) or is_view(statement)):
            total += cost(op)
    return total


def data_steps(body: ir.Body) -> int:
    """Its operations on data, as opposed to indices."""
    return sum(isinstance(s.op, ir.Apply) and s.op.type is not I64 for s in walk(body))
