"""Estimates how much work a parallel operation is, in additions, before it starts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arrc.codegen.cpu import tuning
from arrc.codegen.emitter import Emitter
from arrc.codegen.llvm import DOUBLE, Value
from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import cost, weight
from arrc.ir.analysis.effects import is_total
from arrc.ir.traverse import bodies_of
from arrc.ir.types import F64, Atom, Const


def work(host: Emitter, op: ir.Parallel) -> Value:
    """A double, so that it cannot overflow."""
    return _repeated(host, op.space, bodies_of(replace(op, tile=None)), 2 * len(op.body.results))


def _repeated(
    host: Emitter, counts: Sequence[Atom | None], bodies: Sequence[ir.Body], overhead: int
) -> Value:
    code = host.code
    statements = [statement for body in bodies for statement in body.statements]
    total = code.constant(DOUBLE, overhead + sum(cost(s.op) for s in statements))
    for op in (statement.op for statement in statements):
        match op:
            case ir.Parallel():
                total += work(host, op)
            case ir.Loop():
                total += _repeated(host, [op.count], [op.body], 1)
            case ir.If():
                total += _repeated(host, [], bodies_of(op), 0)
    for count in counts:
        if count is not None and (isinstance(count, Const) or count in host.held):
            total *= host.scalars.convert(host.value(count), count.scalar, F64)
        else:
            total *= tuning.UNKNOWN_ROUNDS
    return total


def is_cheap(body: ir.Body) -> bool:
    """Whether a body had better run for nothing than be jumped over."""
    return (
        all(is_total(statement.op) for statement in body.statements)
        and weight(body) <= tuning.CHEAP
    )


def combines_vectors(operator: ir.Body) -> bool:
    """Whether an operator may be applied to any values, and is small enough to be repeated."""
    return (
        all(is_total(s.op) for s in operator.statements)
        and weight(operator) <= tuning.HEAVIEST_OPERATOR
    )
