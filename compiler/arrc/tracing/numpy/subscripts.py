"""NumPy's subscripts, to read and to write. Basic ones give views; arrays gather and scatter."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.prims import ADD, EQ, LE, LT, MUL
from arrc.ir.types import BOOL, I64, ONE, ZERO, Atom, Const, Var, as_var
from arrc.stage import trees
from arrc.tracing import arrays, bounds
from arrc.tracing.graph import Graph, Shape, current
from arrc.tracing.monoids import Monoid
from arrc.tracing.numpy.common import converted, is_weak, new_array, partwise, view_of
from arrc.tracing.numpy.ufuncs import call, monoid_of
from arrc.tracing.registry import implements
from arrc.tracing.values import Complex, Traced, operand, position, traced
from arrc.tracing.views import View

MINUS_ONE = Const(I64, -1)
# Writes that may collide are made one by one if the array is this many times as large.
_SPARSE = 16


def _position(g: Graph, index: Atom, size: Atom) -> Atom | ir.Checked:
    """A negative index counts from the end, except if it is computed in a lambda of `ops`."""
    if isinstance(index, Const) and index.value < 0:
        index = g.formula(ADD, size, index)
    elif not g.scope.from_end:
        return ir.Checked(index)
    elif not bounds.at_most(g, ZERO, index):
        return ir.Checked(g.select(g.formula(LT, index, ZERO), g.formula(ADD, index, size), index))
    form = bounds.affine(g, index)
    if g.scope.from_end and bounds.at_most(g, ZERO, form) and bounds.at_most(g, form + 1, size):
        return bounds.atom_of(g, form)
    return ir.Checked(index)


def true_positions(g: Graph, mask: Atom) -> Atom:
    """The positions of the true elements in row-major order, found once for each mask."""
    if (key := ("positions", mask)) not in g.memo:
        flat = arrays.flat(g, mask)
        body = g.body([Var(I64, "i")], lambda i: [g.element(flat, [i]), i])
        g.memo[key] = g.parallel(flat.shape, body, [ir.Filter(1)])[1]
    found: Atom = g.memo[key]
    return found


@implements(np.nonzero, method="nonzero")
def nonzero(a: Any) -> tuple[Traced, ...]:
    mask = operand(converted(a, bool)).atom
    return tuple(map(Traced, _true_indices(current(), mask)))


def _true_indices(g: Graph, mask: Atom) -> Sequence[Atom]:
    found = true_positions(g, mask)
    if len(mask.shape) == 1:
        return [found]
    return g.nest(found.shape, lambda i: arrays.unravelled(g, g.element(found, [i]), mask.shape))


@dataclass(slots=True)
class _Selection:
    """What a key picks: a `view`, with arrays of `indices` for some of its axes.

    Their broadcast shape goes before the axis `at` of those that remain. The indices of the axes in
    `trusted` are distinct and in bounds.
    """

    view: View
    indices: dict[int, Atom]
    trusted: set[int]
    at: int

    def points(self, g: Graph) -> tuple[Shape, Callable[[Shape], list[Atom | ir.Checked]]]:
        """The result's shape, and the index into the view for each index into the result."""
        sizes = self.view.shape
        common, reads = arrays.readers(g, list(self.indices.values()))
        rest = [n for axis, n in enumerate(sizes) if axis not in self.indices]

        def source(index: Shape) -> list[Atom | ir.Checked]:
            end = self.at + len(common)
            others = iter((*index[: self.at], *index[end:]))
            given = {axis: read(index[self.at : end]) for axis, read in zip(self.indices, reads)}
            return [
                self.checked(g, k, given[k]) if k in given else next(others)
                for k in range(len(sizes))
            ]

        return (*rest[: self.at], *common, *rest[self.at :]), source

    def checked(self, g: Graph, axis: int, index: Atom) -> Atom | ir.Checked:
        index = g.convert(index, I64)
        return index if axis in self.trusted else _position(g, index, self.view.shape[axis])


def _parts(g: Graph, key: Any, rank: int) -> tuple[list[Any], list[int]]:
    """The key with a slice, an atom or None for each axis; and where in it its atoms stood."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        plain = part is None or part is ... or isinstance(part, slice)
        empty = isinstance(part, list) and not part
        parts.append(part if plain else operand(np.zeros(0, int) if empty else part).atom)
    if parts.count(...) > 1:
        g.fail("an index can have only one `...`")
    found = [(k, part) for k, part in enumerate(parts) if isinstance(part, Atom)]
    for _, atom in found:
        if atom.scalar.is_float or (atom.scalar is BOOL and not atom.shape):
            g.fail(f"an index must be an integer, not {atom.scalar.dtype}")
    given = sum(len(a.shape) if a.scalar is BOOL else 1 for _, a in found)
    given += sum(isinstance(part, slice) for part in parts)
    if given > rank:
        what = f"an array of {rank} dimension{'s' * (rank > 1)}" if rank else "a scalar"
        g.fail(f"{what} cannot take {given} {'indices' if given > 1 else 'index'}")
    at = parts.index(...) if ... in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * (rank - given)
    return parts, [k for k, _ in found]


def _select(g: Graph, view: View, key: Any) -> _Selection:
    parts, places = _parts(g, key, len(view.axes))
    sizes = iter(view.shape)
    basic: list[ir.Subscript | None] = []
    selection = _Selection(view, {}, set(), -1)
    for part in parts:
        axis = sum(s is None or isinstance(s, ir.Slice) for s in basic)
        if isinstance(part, Atom) and selection.at < 0:
            selection.at = axis if places[-1] - places[0] < len(places) else 0
        if part is None:
            basic.append(None)
        elif isinstance(part, slice):
            given = part.start, part.stop, part.step
            start, stop, step = (b if b is None else position(b, "a slice's bound") for b in given)
            step = g.assumptions.settle(step) if step else ONE
            basic.append(arrays.slice_of(g, next(sizes), start, stop, step))
        elif not part.shape:
            basic.append(_position(g, g.convert(part, I64), next(sizes)))
        elif part.scalar is BOOL:
            shape = tuple(next(sizes) for _ in part.shape)
            basic += map(arrays.whole, shape)
            selection.indices.update(enumerate(_true_indices(g, _fitted(g, part, shape)), axis))
            selection.trusted.update(range(axis, axis + len(shape)))
        else:
            basic.append(arrays.whole(next(sizes)))
            selection.indices[axis] = part
    selection.view = view.indexed(g, basic)
    return selection


def _fitted(g: Graph, mask: Atom, shape: Shape) -> Atom:
    message = "a mask of shape ", *arrays.shown(mask.shape), " does not fit ", *arrays.shown(shape)
    return g.checked(mask, g.all(map(g.equal, shape, mask.shape)), *message)


def _is_mask_of(a: Traced, key: Any) -> bool:
    return getattr(key, "dtype", None) == np.bool_ and key.ndim == a.ndim > 0


@implements(operator.getitem)
@partwise
def getitem(a: Traced, key: Any) -> Traced:
    g = current()
    if _is_mask_of(a, key):
        found = true_positions(g, _fitted(g, operand(key).atom, a._shape))
        flat = arrays.flat(g, a._atom)
        return Traced(g.nest(found.shape, lambda i: [g.element(flat, [g.element(found, [i])])])[0])
    picked = _select(g, view_of(a), key)
    view = picked.view
    if not picked.indices:
        dots = any(part is ... for part in (key if isinstance(key, tuple) else [key]))
        return Traced(view if view.axes or dots else view.read(g))
    array = view.read(g)
    if len(picked.indices) == len(array.shape):  # in this form, `np.where` can guard each read

        def read(*index: Atom) -> Atom:
            return g.index(array, *(picked.checked(g, *each) for each in enumerate(index)))

        return Traced(arrays.elementwise(g, read, list(picked.indices.values())))
    shape, source = picked.points(g)
    result = g.nest(shape, lambda *index: [g.index(array, *source(index))])[0]
    return new_array(result, row_major=0 in picked.indices and not g.reordered)


@implements(operator.setitem)
def setitem(a: Any, key: Any, value: Any) -> None:
    a, value = traced(a), traced(value)
    if trees.leaves(a)[0]._view is None:
        raise TypeError("a scalar cannot be written to")
    if isinstance(value, Complex) and not isinstance(a, Complex):
        raise TypeError(f"a complex number cannot be written to {a.dtype}; take its `.real`")
    g = current()
    if value.dtype != a.dtype:
        value = converted(value, a.dtype, weak=is_weak(value))
    # Both parts are read before either is written.
    parts = [(part._view, part._atom) for part in trees.leaves(value)]
    if _is_mask_of(trees.leaves(a)[0], key) and not value.ndim:
        mask = _fitted(g, operand(key).atom, trees.leaves(a)[0]._shape)
        for part, (_, new) in zip(trees.leaves(a), parts):
            view_of(part).write(g, arrays.where(g, mask, new, part._atom))
        return
    for picked, (source, new) in zip([_select(g, view_of(p), key) for p in trees.leaves(a)], parts):
        view = picked.view
        if picked.indices:
            view.write(g, _scattered(g, picked, new))
        elif not (source and source.same_as(view)):  # as `a[1:] += b` ends
            view.write(g, arrays.broadcast_to(g, new, view.shape))


class _Writes:
    """`count` writes, each of `value(k)` to `target(k)` in the selection's view."""

    def __init__(self, g: Graph, picked: _Selection, values: Atom) -> None:
        self.g, self.array = g, as_var(picked.view.read(g))
        self.shape, self._source = picked.points(g)
        self.values, self.count = arrays.broadcast_to(g, values, self.shape), g.product(self.shape)

    def target(self, k: Atom) -> list[Atom]:
        index = self._source(arrays.unravelled(self.g, k, self.shape))
        return [arrays.in_bounds(self.g, *pair) for pair in zip(index, self.array.shape)]

    def value(self, k: Atom) -> Atom:
        return self.g.element(self.values, arrays.unravelled(self.g, k, self.shape))

    def sparse_or_dense(self, sparse: Callable[[], Atom], dense: Callable[[], Atom]) -> Atom:
        """Either is right. The arguments at hand choose one if they can, and else the code does."""
        g = self.g
        few = g.formula(LE, g.formula(MUL, self.count, _SPARSE), g.product(self.array.shape))
        if guess := g.assumptions.example(few):
            return sparse() if guess.value else dense()
        return g.branch(few, g.body((), lambda: [sparse()]), g.body((), lambda: [dense()]))[0]

    def one_by_one(self, combine: Callable[[Atom, Atom], Atom]) -> Atom:
        g, state = self.g, Var(self.array.type)

        def write(k: Atom, array: Var) -> list[Atom]:
            at = tuple(self.target(k))
            return [g.emit(ir.Update(array, at, combine(g.element(array, at), self.value(k))))]

        loop = ir.Loop(self.count, None, (self.array,), g.body([Var(I64), state], write))
        return g.add([Var(state.type)], loop)[0]

    def at_once(self, output: ir.Output, write: Callable[[Atom], Sequence[Atom]]) -> Atom:
        return self.g.parallel([self.count], self.g.body([Var(I64, "i")], write), [output])[0]

    def binned(self, into: Atom, monoid: Monoid, value: Callable[[Atom], Atom]) -> Atom:
        output = ir.Hist(monoid.operator(), monoid.neutral, (as_var(into),), len(into.shape))
        return self.at_once(output, lambda k: [*self.target(k), value(k)])


def _scattered(g: Graph, picked: _Selection, values: Atom) -> Atom:
    """As in NumPy, the last of several writes to one place wins."""
    writes = _Writes(g, picked, values)
    output = ir.Scatter((writes.array,), len(writes.array.shape))
    if not values.shape or picked.trusted == picked.indices.keys():
        return writes.at_once(output, lambda k: [*writes.target(k), writes.value(k)])
    in_order = partial(writes.one_by_one, lambda _, new: new)
    return writes.sparse_or_dense(in_order, partial(_last_writes, g, writes, output))


def _last_writes(g: Graph, writes: _Writes, output: ir.Scatter) -> Atom:
    """A histogram finds the last write to each place, and only those are made."""
    nobody = g.nest(writes.array.shape, lambda *_: [MINUS_ONE])[0]
    latest = monoid_of(np.maximum, I64)
    winners = writes.binned(nobody, latest, lambda k: k)

    def if_last(k: Atom) -> list[Atom]:
        first, *rest = target = writes.target(k)
        wins = g.apply(EQ, g.element(winners, target), k)
        return [g.select(wins, first, MINUS_ONE), *rest, writes.value(k)]

    return writes.at_once(output, if_last)


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    g, a = current(), traced(a)
    if isinstance(a, Complex) and ufunc in (np.add, np.subtract):
        for part, values in zip(a.parts(), converted(b, a.dtype).parts()):
            at(ufunc, part, indices, values)
        return
    picked = _select(g, view_of(a), indices)
    if not picked.indices:
        part = Traced(picked.view)
        part[...] = ufunc(part, *[b] * (ufunc.nin - 1))
        return
    b = traced(np.False_ if b is None else b)
    if np.result_type(a.dtype, b.dtype) == a.dtype and ufunc.nin == 2:
        b = converted(b, a.dtype)
    elif is_weak(b) and b.dtype.kind == a.dtype.kind:
        b = converted(b, a.dtype, weak=True)
    if ufunc is np.subtract and b.dtype == a.dtype:
        ufunc, b = np.add, -b
    writes = _Writes(g, picked, operand(b).atom)

    def combine(*pair: Atom) -> Atom:
        return operand(converted(call(ufunc, *map(Traced, pair[: ufunc.nin])), a.dtype)).atom

    monoid = b.dtype == a.dtype and Monoid(g, lambda x, y: [combine(*x, *y)], [writes.array.scalar])
    in_order = partial(writes.one_by_one, combine)
    if monoid and monoid.is_known:
        at_once = partial(writes.binned, writes.array, monoid, writes.value)
        picked.view.write(g, writes.sparse_or_dense(in_order, at_once))
    else:
        picked.view.write(g, in_order())


implements(method="fill")(lambda a, value: setitem(a, ..., value))
