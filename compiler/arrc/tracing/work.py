"""The two things about a statement that decide where it may go: its cost, and whether it can fail.

A graph holds IR statements, with two liberties that `trace` removes in the end: a `Call` may be of
any function, and a `Check` stands for an assertion. So its only order is that of its data.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import UNSAFE_TO_SPECULATE, Effect, effects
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


def _is_heavy(op: ir.Op) -> bool:
    copies = Effect.READS * isinstance(op, ir.Reshape)
    return not isinstance(op, Check) and bool(effects(op) & (Effect.LOOPS | copies))


def can_fail(op: ir.Op) -> bool:
    """Whether `op` may fail, print or never end."""
    return any(isinstance(o, Check) or effects(o) & UNSAFE_TO_SPECULATE for o in _operations(op))
