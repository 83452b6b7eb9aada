"""The two things about a statement that decide where it may go: its cost, and whether it can fail.

A graph holds IR statements, with two liberties that `trace` removes in the end: a `Call` may be of
any function, and a `Check` stands for an assertion. So its only order is that of its data.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import can_refuse
from arrc.ir.traverse import bodies_of, callees, walk
from arrc.ir.types import Atom


@dataclass(frozen=True, slots=True)
class Check(ir.Node):
    """`value`, provided that `condition` holds."""

    value: Atom
    condition: Atom
    message: tuple[str | Atom, ...]


def _operations(op: ir.Op) -> Iterator[ir.Op]:
    yield op
    blocks = bodies_of(op)
    if isinstance(op, ir.Call):
        blocks = [function.body for function in (op.function, *callees(op.function))]
    for body in blocks:
        yield from (statement.op for statement in walk(body))


def is_heavy(op: ir.Op) -> bool:
    """Whether `op` may take longer than a formula on scalars."""
    return any(map(_is_heavy, _operations(op)))


def _is_heavy(op: object) -> bool:
    if isinstance(op, ir.Reshape):
        return len(op.shape) != len(op.array.shape)
    return isinstance(op, (ir.Parallel, ir.Loop, ir.Iota, ir.Replicate, ir.Concat, ir.Copy))


def can_fail(op: ir.Op) -> bool:
    """Whether `op` may fail, print or never end."""
    return any(map(_can_fail, _operations(op)))


def _can_fail(op: object) -> bool:
    match op:
        case ir.Apply():
            return can_refuse(op)
        case ir.Index() | ir.Update():
            return any(isinstance(subscript, ir.Checked) for subscript in op.subscripts)
        case ir.Loop():
            return op.condition is not None
    return isinstance(op, (Check, ir.Assert, ir.Trace))
