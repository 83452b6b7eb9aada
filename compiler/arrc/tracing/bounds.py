"""Bounds-check elimination while tracing, by affine forms of loop counters.

    for i in range(1, n - 1):
        a[i - 1]                ->      a[i - 1], with no test for a negative or too large index

A counter is replaced by the end of its range that makes the form least. What remains depends only
on the arguments' sizes and integers, and becomes a guard.
"""

from __future__ import annotations

from typing import TypeAlias

from arrc.ir import nodes as ir
from arrc.ir.analysis.linear import Linear
from arrc.ir.prims import ADD, LE, MAX, MIN, MUL, NEG, SUB
from arrc.ir.types import I64, TRUE, ZERO, Atom, Const
from arrc.tracing.graph import Graph

Affine: TypeAlias = Atom | Linear

_MAX_DEPTH = 12


def affine(g: Graph, value: Affine, depth: int = _MAX_DEPTH) -> Linear:
    if isinstance(value, Linear):
        return value
    atom = g.assumptions.representative(value)
    if isinstance(atom, Const):
        return Linear({}, int(atom.value))
    op = g.definition(atom)
    if depth and isinstance(op, ir.Apply) and op.prim in (ADD, SUB, MUL, NEG):
        a, b = (affine(g, arg, depth - 1) for arg in (op.args[0], op.args[-1]))
        if op.prim is not MUL:
            return a + b if op.prim is ADD else a - b if op.prim is SUB else a * -1
        if not (a.terms and b.terms):
            return a * b.constant if a.terms else b * a.constant
    return Linear({atom: 1})


def atom_of(g: Graph, form: Linear) -> Atom:
    """Equal forms give one atom."""
    total: Atom = ZERO
    for var, factor in sorted(form.terms.items(), key=lambda term: (term[1] < 0, g.age(term[0]))):
        term = var if abs(factor) == 1 else g.formula(MUL, var, abs(factor))
        total = g.plus(total, term) if factor > 0 else g.minus(total, term)
    return g.plus(total, Const(I64, form.constant))


def at_most(g: Graph, low: Affine, high: Affine) -> bool:
    """Whether `low <= high` is proved."""
    return _not_negative(g, affine(g, high) - affine(g, low), _MAX_DEPTH)


def _not_negative(g: Graph, form: Linear, depth: int) -> bool:
    unknown = [var for var in form.terms if g.assumptions.example(var) is None]
    if not unknown:
        holds = g.formula(LE, ZERO, atom_of(g, form))
        return g.assumptions.example(holds) == TRUE and g.assumptions.settle(holds) == TRUE
    var = max(unknown, key=g.age)
    rising, op = form.terms[var] > 0, g.definition(var)

    def holds_at(bound: Affine) -> bool:
        return depth > 0 and _not_negative(g, form.replacing(var, affine(g, bound)), depth - 1)

    if var in g.last_values:
        return holds_at(ZERO if rising else g.last_values[var])
    if isinstance(op, ir.Apply) and op.prim in (MIN, MAX):
        return (any if rising == (op.prim is MAX) else all)(map(holds_at, op.args))
    return rising and var in g.sizes and holds_at(ZERO)


def same(g: Graph, a: Affine, b: Affine) -> bool:
    """Whether `a == b` is proved."""
    gap = affine(g, a) - affine(g, b)
    if any(g.assumptions.example(var) is None for var in gap.terms):
        return False
    atom = atom_of(g, gap)
    return g.assumptions.example(atom) == ZERO and g.assumptions.settle(atom) == ZERO
