"""The type that a traced function has in a cell, once its arguments' types are known."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from arrc.check.types import nodes as t
from arrc.ir.types import Atom, Const, Scalar
from arrc.stage.frames import Frame
from arrc.stage.signature import ArrayOf, Data, RecordOf, Staged, field_order
from arrc.stage.typed import data_of


def arrow_of(params: Sequence[t.Type], stage: Callable[[Sequence[Data]], Staged]) -> t.Type:
    """A size of the result is a parameter's where the code shows that, and else hidden."""
    staged = stage([data_of(param, Frame()) for param in params])
    body = staged.function.body
    shapes = (shape for param in params for shape in _leaf_sizes(param, ()))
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

    def type_of(data: Data, results: Iterator[Atom]) -> t.Type:
        if isinstance(data, RecordOf):
            if not data.fields:
                next(results)
            return t.Record({name: type_of(part, results) for name, part in data.fields})
        assert isinstance(data, Scalar | ArrayOf)  # an array of tuples is a tuple of arrays
        leaf = next(results)
        type: t.Type = t.PRIMS[leaf.scalar]
        for dim in reversed(leaf.shape):
            type = t.Array(size_of(dim), type)
        return type

    result = type_of(staged.result, iter(body.results))
    arrow = t.Arrow(params[-1], result, hidden=tuple(hidden))
    for param in reversed(params[:-1]):
        arrow = t.Arrow(param, arrow)
    return arrow


def _leaf_sizes(type: t.Type, outer: tuple[t.Size, ...]) -> Iterator[tuple[t.Size, ...]]:
    if isinstance(type, t.Array):
        yield from _leaf_sizes(type.element, (*outer, type.size))
    elif isinstance(type, t.Record) and type.fields:
        for name in field_order(type.fields):
            yield from _leaf_sizes(type.fields[name], outer)
    else:
        yield outer
