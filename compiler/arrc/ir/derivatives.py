"""The table of derivatives: the partial derivatives of each primitive in `prims`.

A row takes the result and the operands, and gives one partial derivative for each operand. Both
modes of `passes/differentiate` read it. A partial derivative is a number, a `Term`, or:

    None            zero
    a bool `Term`   one where that holds; elsewhere zero, even if the other factor is not finite

A primitive that has no row is piecewise constant. Integers are differentiated formally, as in
Futhark, by the rows that make sense for them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.builder import Builder
from arrc.ir.types import Atom, Const


@dataclass(frozen=True, slots=True)
class Term:
    """An atom on which Python's operators emit statements."""

    builder: Builder
    atom: Atom

    def lift(self, other: Operand) -> Term:
        """A number as a term of this one's type."""
        if isinstance(other, Term):
            return other
        return Term(self.builder, Const(self.atom.scalar, other))

    def apply(self, prim: p.Prim, *others: Operand) -> Term:
        atoms = (self.lift(other).atom for other in others)
        return Term(self.builder, self.builder.apply(prim, self.atom, *atoms))

    def where(self, condition: Term, otherwise: Operand) -> Term:
        return condition.apply(p.SELECT, self, self.lift(otherwise))

    def __add__(self, other: Operand) -> Term:
        return self.apply(p.ADD, other)

    def __sub__(self, other: Operand) -> Term:
        return self.apply(p.SUB, other)

    def __rsub__(self, other: float) -> Term:
        return self.lift(other) - self

    def __mul__(self, other: Operand) -> Term:
        return self.apply(p.MUL, other)

    def __rtruediv__(self, other: float) -> Term:
        return self.lift(other).apply(p.DIV, self)

    def __neg__(self) -> Term:
        return self.apply(p.NEG)

    def __invert__(self) -> Term:
        return self.apply(p.NOT)


Operand: TypeAlias = Term | float
Partial: TypeAlias = Operand | None
Row: TypeAlias = Callable[..., Sequence[Partial]]


def _sign(x: Term) -> Term:
    positive = x.lift(1).where(x.lift(0).apply(p.LT, x), 0)
    return x.lift(-1).where(x.apply(p.LT, 0), positive)


def _chosen(y: Term, a: Term, _: Term) -> list[Partial]:
    """Of `min` and `max`. A tie goes to the first operand."""
    first = y.apply(p.EQ, a)
    return [first, ~first]


def _quotient(y: Term, _: Term, b: Term) -> list[Partial]:
    reciprocal = 1 / b
    return [reciprocal, -(y * reciprocal)]


def _power(y: Term, a: Term, b: Term) -> list[Partial]:
    by_base = (b * a.apply(p.POW, b - 1)).where(b.apply(p.NE, 0), 0)
    return [by_base, y * a.where(a.lift(0).apply(p.LT, a), 1).apply(p.LOG)]


def _angle(_: Term, a: Term, b: Term) -> list[Partial]:
    scale = 1 / (a * a + b * b)
    return [b * scale, -(a * scale)]


def _bell(x: Term) -> Term:
    return (-(x * x)).apply(p.EXP) * (2 / math.sqrt(math.pi))


def _digamma(x: Term) -> Term:
    """By reflection to the right half-plane, ten steps of recurrence, and the asymptotic series."""
    left = x.apply(p.LT, 0.5)
    z = (1 - x).where(left, x)
    far = z + 10
    step, series = 1 / (far * far), x.lift(0)
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) * step
    total = far.apply(p.LOG) - 0.5 / far - series
    for k in range(10):
        total -= 1 / (z + k)
    angle = (x - x.apply(p.ROUND)).where(left, 0.25) * math.pi
    return (total - math.pi / angle.apply(p.TAN)).where(left, total)


def _over_root(x: Term) -> Term:
    return 1 / x.apply(p.SQRT)


_NUMBERS: dict[p.Prim, Row] = {
    p.ADD: lambda y, a, b: [1, 1],
    p.SUB: lambda y, a, b: [1, -1],
    p.MUL: lambda y, a, b: [b, a],
    p.NEG: lambda y, x: [-1],
    p.ABS: lambda y, x: [_sign(x)],
    p.MIN: _chosen,
    p.MAX: _chosen,
    p.SELECT: lambda y, c, a, b: [None, c, ~c],
}

ON_INTEGERS: dict[p.Prim, Row] = _NUMBERS | {
    p.MOD: lambda y, a, b: [1, None],
    p.REM: lambda y, a, b: [1, None],
    p.POW: lambda y, a, b: [b * a.apply(p.POW, b.apply(p.MAX, 1) - 1), None],
    p.SHL: lambda y, a, b: [a.lift(1).apply(p.SHL, b), None],
}

ON_FLOATS: dict[p.Prim, Row] = _NUMBERS | {
    p.DIV: _quotient,
    p.MOD: lambda y, a, b: [1, -(a - y).apply(p.DIV, b).apply(p.ROUND)],
    p.POW: _power,
    p.SQRT: lambda y, x: [(1 / y) * 0.5],
    p.CBRT: lambda y, x: [1 / (y * y * 3)],
    p.EXP: lambda y, x: [y],
    p.LOG: lambda y, x: [1 / x],
    p.LOG2: lambda y, x: [1 / (x * math.log(2))],
    p.LOG10: lambda y, x: [1 / (x * math.log(10))],
    p.LOG1P: lambda y, x: [1 / (x + 1)],
    p.SIN: lambda y, x: [x.apply(p.COS)],
    p.COS: lambda y, x: [-x.apply(p.SIN)],
    p.TAN: lambda y, x: [y * y + 1],
    p.ASIN: lambda y, x: [_over_root((1 - x) * (x + 1))],
    p.ACOS: lambda y, x: [-_over_root((1 - x) * (x + 1))],
    p.ATAN: lambda y, x: [1 / (x * x + 1)],
    p.SINH: lambda y, x: [x.apply(p.COSH)],
    p.COSH: lambda y, x: [x.apply(p.SINH)],
    p.TANH: lambda y, x: [(1 - y) * (y + 1)],
    p.ASINH: lambda y, x: [1 / x.apply(p.HYPOT, 1)],
    p.ACOSH: lambda y, x: [_over_root((x - 1) * (x + 1))],
    p.ATANH: lambda y, x: [1 / ((1 - x) * (x + 1))],
    p.ATAN2: _angle,
    p.HYPOT: lambda y, a, b: [x.apply(p.DIV, y).where(y.apply(p.NE, 0), 0) for x in (a, b)],
    p.ERF: lambda y, x: [_bell(x)],
    p.ERFC: lambda y, x: [-_bell(x)],
    p.GAMMA: lambda y, x: [y * _digamma(x)],
    p.LGAMMA: lambda y, x: [_digamma(x)],
    p.COPYSIGN: lambda y, a, b: [
        a.lift(1).apply(p.COPYSIGN, a) * a.lift(1).apply(p.COPYSIGN, b),
        None,
    ],
    p.FMA: lambda y, a, b, c: [b, a, 1],
    p.LDEXP: lambda y, x, n: [x.lift(1).apply(p.LDEXP, n), None],
    p.NEXTAFTER: lambda y, a, b: [1, None],
}

# Those whose partial derivatives are finite wherever their operands are.
_REGULAR = {*_NUMBERS, p.FMA, p.SIN, p.COS, p.TANH, p.ATAN, p.ERF, p.ERFC, p.COPYSIGN}


def row_of(op: ir.Apply) -> Row | None:
    return ON_FLOATS.get(op.prim) if op.type.is_float else ON_INTEGERS.get(op.prim)


def partials(builder: Builder, op: ir.Apply, result: Atom) -> Sequence[Partial]:
    row = row_of(op)
    return row(*(Term(builder, atom) for atom in (result, *op.args))) if row else ()


def chain(op: ir.Apply, seed: Term, partial: Operand, careful: bool = False) -> Atom:
    """The chain rule: a tangent or an adjoint times one of the partial derivatives of `op`.

    Where the factor may be infinite or NaN, or if `careful`, a zero seed still gives zero.
    """
    if not isinstance(partial, Term):
        return seed.atom if partial == 1 else (-seed if partial == -1 else seed * partial).atom
    if partial.atom.scalar is not op.type:
        return seed.where(partial, 0).atom
    product, factor = seed * partial, partial.atom
    is_finite = isinstance(factor, Const) and math.isfinite(factor.value)
    if is_finite or not op.type.is_float or (op.prim in _REGULAR and not careful):
        return product.atom
    # Only a NaN is replaced, so that the product keeps its own derivative where the seed is zero.
    lost = seed.apply(p.EQ, 0).apply(p.AND, product.apply(p.NE, product))
    return seed.lift(0).where(lost, product).atom
