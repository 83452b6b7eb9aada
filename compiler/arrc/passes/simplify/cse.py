"""Common subexpression elimination (CSE): a repeated statement takes the first's results.

    a = x + y; b = y + x; c = a * b      ->      a = x + y; c = a * a

This is value numbering with a scoped hash table, which `rewrite` fills as it walks down. Loops and
parallel operations are compared up to the names that they bind (alpha-equivalence).
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import prints
from arrc.ir.traverse import free_vars
from arrc.ir.types import Var

# Loops and parallel operations on the same operands are compared with this many before them.
MAX_COMPARED = 4


class Available:
    """The available expressions: statements in scope whose results may be used again."""

    def __init__(self) -> None:
        self._statements: dict[Hashable, list[ir.Statement]] = {}

    def find(self, statement: ir.Statement, key: Hashable) -> ir.Statement | None:
        op, earlier = statement.op, self._statements.get(key)
        if isinstance(op, (ir.Loop, ir.Parallel)):
            twins = (s for s in (earlier or ())[-MAX_COMPARED:] if _alike(s, statement, {}))
            return next((twin for twin in twins if not prints(twin)), None)
        if not earlier and type(op) is ir.Apply and op.prim.commutative and type(op.args[1]) is Var:
            earlier = self._statements.get(ir.Apply(op.prim, op.args[::-1], op.type))
        return earlier[0] if earlier else None

    def add(self, statement: ir.Statement, key: Hashable) -> None:
        self._statements.setdefault(key, []).append(statement)

    def forget(self, key: Hashable) -> None:
        self._statements[key].pop()


def key_of(statement: ir.Statement) -> Hashable:
    """Equal for statements that do the same, and for most others not."""
    op = statement.op
    if isinstance(op, (ir.Loop, ir.Parallel)):
        return len(op.body.statements), *free_vars(statement)
    return op


def _alike(a: Any, b: Any, bound: dict[Var, Var]) -> bool:
    """Whether two pieces of IR differ only in the variables that they bind."""
    if type(a) is not type(b):
        return False
    match a:
        case Var():
            return bound.get(a, a) is b
        case tuple():
            return len(a) == len(b) and all(_alike(x, y, bound) for x, y in zip(a, b))
        case ir.Statement():
            return _alike(a.op, b.op, bound) and _bind(a.results, b.results, bound)
        case ir.Body():
            insides = ((body.statements, body.results) for body in (a, b))
            return _bind(a.params, b.params, bound) and _alike(next(insides), next(insides), bound)
        case ir.Constant():
            return a.data is b.data
        case ir.Node():
            return all(_alike(getattr(a, f), getattr(b, f), bound) for f in a.__match_args__)
    return bool(a == b)


def _bind(ours: tuple[Var, ...], theirs: tuple[Var, ...], bound: dict[Var, Var]) -> bool:
    bound.update(zip(ours, theirs))
    return len(ours) == len(theirs) and all(
        a.scalar is b.scalar and _alike(a.shape, b.shape, bound) for a, b in zip(ours, theirs)
    )
