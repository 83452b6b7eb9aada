"""The type that a traced function has in a cell, once its arguments' types are known."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arrc.check.types import nodes as t
from arrc.ir.types import Atom, Const
from arrc.stage.frames import Frame
from arrc.stage.signature import ComplexOf, Data, Staged, leaf_data
from arrc.stage.typed import data_of, shapes_of, type_of


def arrow_of(params: Sequence[t.Type], stage: Callable[[Sequence[Data]], Staged]) -> t.Type:
    """A size of the result is a parameter's where the code shows that, and else hidden."""
    staged = stage([data_of(param, Frame()) for param in params])
    body = staged.function.body
    shapes = []
    for param in params:  # a complex number is two staged values, but one leaf
        own = iter(shapes_of(param, Frame(), lambda n, _: n))
        for element, _ in leaf_data(data_of(param, Frame())):
            shapes.append(next(own))
            if isinstance(element, ComplexOf):
                next(own)
    known = {
        n: size for var, shape in zip(body.params, shapes) for n, size in zip(var.shape, shape)
    }
    hidden: list[t.Symbol] = []

    def size_of(dim: Atom) -> t.Size:
        if isinstance(dim, Const):
            return int(dim.value)
        if dim not in known:
            hidden.append(t.size_symbol("d", None))
            known[dim] = hidden[-1]
        return known[dim]

    result = type_of(staged.result, ([*map(size_of, leaf.shape)] for leaf in body.results))
    arrow = t.Arrow(params[-1], result, hidden=tuple(hidden))
    for param in reversed(params[:-1]):
        arrow = t.Arrow(param, arrow)
    return arrow
