"""NumPy's `@`, as the nest that the back ends tile."""

from __future__ import annotations

import numpy as np

from arrc.ir.types import Atom, Const
from arrc.tracing.arrays import shown
from arrc.tracing.graph import Graph
from arrc.tracing.monoids import Element, Monoid
from arrc.tracing.scalars import Operand, cast, specialise


def matrix_product(g: Graph, left: Atom, right: Atom) -> Atom:
    """`left` may have any leading axes, and `right` is a vector or a matrix."""
    if not left.shape or len(right.shape) not in (1, 2):
        g.fail(
            f"`@` cannot multiply arrays of {len(left.shape)} and {len(right.shape)} dimensions",
            "Its right side is a vector or a matrix; `*` scales by a number.",
        )
    (*rows, depth), columns = left.shape, right.shape[1:]
    message = "`@` cannot multiply the shapes ", *shown(left.shape), " and ", *shown(right.shape)
    right = g.checked(right, g.equal(depth, right.shape[0]), *message)
    times, (type, _) = specialise(g, np.multiply, [Operand(left), Operand(right)])
    plus, _ = specialise(g, np.add, [Operand(Const(type, 0))] * 2)
    monoid = Monoid(g, lambda a, b: [plus(*a, *b)], [type])

    def entry(*index: Atom) -> Element:
        def term(k: Atom) -> Element:
            a = g.element(left, (*index[: len(rows)], k))
            b = g.element(right, (k, *index[len(rows) :]))
            return [times(cast(g, Operand(a), type), cast(g, Operand(b), type))]

        return monoid.fold(monoid.neutral, depth, term)

    return g.nest((*rows, *columns), entry)[0]
