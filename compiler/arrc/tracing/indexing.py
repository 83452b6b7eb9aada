"""NumPy's subscripts. A computed position is checked, and does not count from the end."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import NamedTuple, TypeAlias

from arrc.ir import nodes as ir
from arrc.ir.prims import ADD
from arrc.ir.types import BOOL, I64, ONE, Atom, Const, as_var
from arrc.tracing import arrays
from arrc.tracing.graph import Graph


class Range(NamedTuple):
    start: Atom | None = None
    stop: Atom | None = None
    step: Atom | None = None


Part: TypeAlias = Atom | Range | EllipsisType | None


def subscript(g: Graph, array: Atom, key: Sequence[Part]) -> Atom:
    indices = [part for part in key if isinstance(part, Atom)]
    if len(key) == 1 and indices and indices[0].scalar is BOOL and indices[0].shape:
        return _masked(g, array, indices[0])
    parts = _expanded(g, key, len(array.shape))
    if any(index.shape for index in indices):
        return _gathered(g, array, parts, indices)
    sizes = iter(array.shape)
    subscripts = [_subscript(g, part, next(sizes)) for part in parts if part is not None]
    while subscripts and subscripts[-1] == arrays.whole(array.shape[len(subscripts) - 1]):
        subscripts.pop()
    view = g.index(array, *subscripts) if subscripts else array
    if None not in parts:
        return view
    sizes = iter(view.shape)
    shape = tuple(next(sizes) if part else ONE for part in parts if not isinstance(part, Atom))
    return g.emit(ir.Reshape(as_var(view) if view.shape else arrays.flat(g, view), shape))


def _expanded(g: Graph, key: Sequence[Part], rank: int) -> list[Atom | Range | None]:
    """The key with a part for every axis."""
    if key.count(...) > 1:
        g.fail("an index can have only one `...`")
    given = sum(isinstance(part, Atom | Range) for part in key)
    if given > rank:
        what = f"an array of {rank} dimension{'s' * (rank > 1)}" if rank else "a scalar"
        g.fail(f"{what} cannot take {given} {'indices' if given > 1 else 'index'}")
    parts: list[Atom | Range | None] = []
    for part in key if ... in key else [*key, ...]:
        parts += [Range()] * (rank - given) if isinstance(part, EllipsisType) else [part]
    return parts


def position(g: Graph, index: Atom, what: str = "an index") -> Atom:
    if not index.scalar.is_integer or index.shape:
        found = "an array" if index.shape else index.scalar.dtype
        g.fail(f"{what} must be an integer, not {found}")
    return g.convert(index, I64)


def _subscript(g: Graph, part: Atom | Range, size: Atom) -> ir.Subscript:
    if isinstance(part, Range):
        start, stop, step = (bound and position(g, bound, "a slice's bound") for bound in part)
        return arrays.slice_of(g, size, start, stop, step or ONE)
    index = position(g, part)
    from_end = isinstance(index, Const) and index.value < 0
    return ir.Checked(g.formula(ADD, size, index) if from_end else index)


def _gathered(
    g: Graph, array: Atom, parts: Sequence[Atom | Range | None], indices: Sequence[Atom]
) -> Atom:
    if any(part != Range() for part in parts[len(indices) :]):
        g.fail("arrays of indices must come first, and cannot be mixed with slices")

    def read(*index: Atom) -> Atom:
        return g.index(array, *(_subscript(g, *pair) for pair in zip(index, array.shape)))

    # With rows for elements, the result is not of the kind that `where` can take apart.
    apply = arrays.elementwise if len(indices) == len(array.shape) else arrays.broadcast
    return apply(g, read, indices)


def _masked(g: Graph, array: Atom, mask: Atom) -> Atom:
    array, mask = arrays.same_shape(g, [array, mask], "an array and its mask")
    wanted = arrays.flat(g, mask)
    return arrays.keep(g, [array], lambda i, _: g.element(wanted, [i]))[0]
