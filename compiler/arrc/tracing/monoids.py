"""Folds and scans along the innermost axis, with operators that need have no neutral element.

The IR wants one. The common operators are recognised, and have theirs. Any other is extended to
values with a flag that says whether they are there at all, and "not there" is neutral.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.prims import AND, EQ, LT, OR, SELECT, SUB
from arrc.ir.types import BOOL, FALSE, I64, ONE, TRUE, ZERO, Atom, Const, Scalar, Var
from arrc.tracing.arrays import shown
from arrc.tracing.graph import Graph, Shape
from arrc.tracing.scalars import Operand, cast, neutral_of, specialise

Element: TypeAlias = Sequence[Atom]
Combine: TypeAlias = Callable[[Element, Element], Element]


class Monoid:
    """`combine` works on elements whose parts have `types`; the IR works on `wrap`ped ones."""

    def __init__(self, g: Graph, combine: Combine, types: Sequence[Scalar]) -> None:
        self.g, self.combine, self.types = g, combine, types
        trial = self._trace(combine, types)
        left, right = trial.params[: len(types)], trial.params[len(types) :]
        known = [neutral_of(g, *parts) for parts in zip(trial.results, left, right)]
        self.is_known = None not in known
        self.neutral: Shape = (FALSE, *(Const(type, 0) for type in types))
        if self.is_known:
            self.neutral = tuple(neutral for neutral in known if neutral is not None)

    def _trace(self, combine: Combine, types: Sequence[Scalar]) -> ir.Body:
        params = [Var(type) for type in (*types, *types)]
        return self.g.body(params, lambda *xs: combine(xs[: len(types)], xs[len(types) :]))

    def operator(self) -> ir.Body:
        return self._trace(self.join, self.types if self.is_known else [BOOL, *self.types])

    def wrap(self, element: Element) -> Element:
        return element if self.is_known else [TRUE, *element]

    def unwrap(self, wrapped: Element) -> Element:
        return wrapped if self.is_known else wrapped[1:]

    def join(self, left: Element, right: Element) -> Element:
        if self.is_known:
            return self.combine(left, right)
        g, (has_left, *a), (has_right, *b) = self.g, left, right
        if has_left == TRUE:
            return [TRUE, *g.choose(has_right, self.combine(a, b), a)]
        either = [g.apply(SELECT, has_left, x, y) for x, y in zip(a, b)]
        both = g.apply(AND, has_left, has_right)
        return [g.apply(OR, has_left, has_right), *g.choose(both, self.combine(a, b), either)]

    def fold(self, start: Element | None, count: Atom, read: Callable[[Atom], Element]) -> Element:
        """Combines `start`, if there is one, and `read(0)` up to `read(count - 1)`."""
        output = ir.Reduce(self.operator(), self.neutral, commutative=self.is_known)
        total = self._run(output, count, read)
        if start is None or tuple(self.wrap(start)) == self.neutral:
            return self.unwrap(total)
        return self.unwrap(self.join(self.wrap(start), total))

    def scan(self, start: Element | None, count: Atom, read: Callable[[Atom], Element]) -> Element:
        """The `count` prefixes of `start`, if there is one, and `read(0)`, `read(1)`, ..."""
        g = self.g

        def after_start(i: Atom) -> Element:
            assert start is not None
            return g.choose(g.apply(EQ, i, ZERO), start, read(g.apply(SUB, i, ONE)))

        output = ir.Scan(self.operator(), self.neutral)
        return self.unwrap(self._run(output, count, read if start is None else after_start))

    def _run(self, output: ir.Output, count: Atom, read: Callable[[Atom], Element]) -> Element:
        body = self.g.body([Var(I64, "i")], lambda i: self.wrap(read(i)))
        return self.g.parallel([count], body, [output])

    def reader(self, arrays: Sequence[Atom], row: Shape) -> Callable[[Atom], Element]:
        """Reads the elements of one row, in the operator's types."""
        g = self.g
        typed = list(zip(arrays, self.types))
        return lambda i: [cast(g, Operand(g.element(a, (*row, i))), type) for a, type in typed]

    def fold_rows(self, start: Element | None, arrays: Sequence[Atom]) -> Element:
        g, shape = self.g, arrays[0].shape
        totals = g.nest(
            shape[:-1], lambda *row: self.fold(start, shape[-1], self.reader(arrays, row))
        )
        if start is not None:
            return totals
        # The check follows the work, which cannot fail and so stays free to float.
        no_rows = (g.formula(EQ, size, ZERO) for size in shape[:-1])
        enough = g.formula(LT, ZERO, shape[-1])
        for empty in no_rows:
            enough = g.either(enough, empty)
        message = "there is no initial value, and no element in the shape ", *shown(shape)
        return [g.checked(total, enough, *message) for total in totals]


def reduced(g: Graph, ufunc: np.ufunc, array: Atom) -> Atom:
    """NumPy's `ufunc.reduce` along the innermost axis."""
    type = Scalar.of(ufunc.reduce(np.zeros(1, array.scalar.dtype)).dtype)
    rule, _ = specialise(g, ufunc, [Operand(Const(type, 0))] * 2)
    monoid = Monoid(g, lambda a, b: [rule(*a, *b)], [type])
    return monoid.fold_rows(None if ufunc.identity is None else monoid.neutral, [array])[0]
