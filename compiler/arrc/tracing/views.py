"""Mutable arrays over immutable values: functionalisation, as in PyTorch.

    inner = y[1:-1]                 y1 = y0 with [1:-1] = y0[1:-1] + 10
    inner += 10             ->
    return y                        return y1

A `Base` is NumPy's block of memory, and the graph knows its current version. A `View` says how to
find its elements in that version, so every name and view sees each write. `insert_copies` later
makes an update happen in place, unless the old version is still needed.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.prims import MUL
from arrc.ir.types import FALSE, ONE, TRUE, ZERO, Atom, as_var
from arrc.tracing import arrays
from arrc.tracing.graph import Graph, Retrace, Scope, Shape

Subscripts = tuple[ir.Subscript, ...]


@dataclass(eq=False, slots=True)
class Base:
    """`site` names the place that made it, in every attempt to trace the function.

    It is `row_major` if NumPy would surely have laid it out so. With a `source`, it stands for that
    NumPy array, which only Python can change. `aliases` has the bases that it may overlap, each
    with the condition under which the two are one array, if that says it all.
    """

    initial: Atom
    scope: Scope
    site: Hashable
    row_major: bool = True
    source: NDArray[Any] | None = None
    aliases: dict[Base, Atom | None] = field(default_factory=dict)

    def live_aliases(self) -> dict[Base, Atom | None]:
        return {base: same for base, same in self.aliases.items() if base.scope.is_open}

    def alias(self, other: Base, same: Atom | None) -> None:
        self.aliases[other] = other.aliases[self] = same

    def read(self, g: Graph) -> Atom:
        if self.source is not None:
            return g.constant(self.source)
        for base in self.aliases:
            if base.source is not None and g.constant(base.source) is not base.initial:
                g.make_writable(base.source)
        if (value := g.versions.get(self, self.initial)) is not None:
            return value
        if self.site not in g.plan.exact:
            g.plan.exact.add(self.site)
            raise Retrace
        return g.fail(
            "this array may share memory with one that has been written to",
            "Whether it does depends on a branch, a loop or the memory layout of a `reshape`.",
            "Use `.copy()` where the two should be apart, or index one array in both places.",
        )

    def write(self, g: Graph, value: Atom) -> None:
        aliases = self.live_aliases()
        for base in (self, *aliases):
            if base.source is not None:
                g.make_writable(base.source)
            if base.scope.function is not g.scope.function:
                g.fail("a lambda cannot write to an array from outside it", "Use a `for` loop.")
        g.versions[self] = value
        for base, same in aliases.items():
            old = g.versions.get(base, base.initial)
            known = same is not None and old is not None and base.site in g.plan.exact
            g.versions[base] = _copied_if(g, same, value, old) if known else None


def _copied_if(g: Graph, same: Any, new: Atom, old: Any) -> Atom:
    def overwrite() -> list[Atom]:
        if not old.shape:
            return [new]
        everything = (arrays.whole(old.shape[0]),)
        return [g.emit(ir.Update(old, everything, arrays.with_shape(g, new, old.shape)))]

    return g.branch(same, g.body((), overwrite), ir.Body((), (), (old,)))[0]


class Access(NamedTuple):
    base: Base
    subscripts: Subscripts
    writes: bool


def _locate(g: Graph, access: Access) -> Access:
    """In a parallel loop, each iteration has its own part of an array as a base of its own."""
    while access.base in g.slabs and (local := g.slabs[access.base](access)) is not access:
        access = local
    g.accesses.append(access)
    return access


@dataclass(eq=False, slots=True)
class View:
    """Subscripts, one for each axis of a base, and then an order of the axes that remain.

    In `axes`, None is a new axis of size 1. With a `parent`, the subscripts apply to that view's
    elements instead, reshaped to `extent`.
    """

    base: Base
    extent: Shape
    subscripts: Subscripts
    axes: tuple[int | None, ...]
    span: Span | None = None
    parent: View | None = None
    _latest: tuple[Atom, Atom] | None = None

    @staticmethod
    def of(base: Base) -> View:
        return _all_of(base, base.initial.shape, None)

    @property
    def shape(self) -> Shape:
        sizes = [s.count for s in self.subscripts if isinstance(s, ir.Slice)]
        return tuple(ONE if axis is None else sizes[axis] for axis in self.axes)

    @property
    def is_whole(self) -> bool:
        plain = self.parent is None and self.axes == tuple(range(len(self.extent)))
        return plain and self.subscripts == tuple(map(arrays.whole, self.extent))

    @property
    def is_row_major(self) -> bool:
        """Whether the axes are surely in the order of NumPy's strides."""
        order = [axis for axis in self.axes if axis is not None]
        return order == sorted(order) and (self.base.row_major or len(order) < 2)

    @property
    def is_contiguous(self) -> bool:
        rest = [pair for pair in zip(self.subscripts, self.extent) if isinstance(pair[0], ir.Slice)]
        slices = self.subscripts[len(self.subscripts) - len(rest) :]
        dense = all(isinstance(s, ir.Slice) and s.step == ONE for s in slices)
        inner = all(s == arrays.whole(n) for s, n in rest[1:])
        return dense and inner and self.is_row_major and self.base.row_major

    def same_as(self, other: View) -> bool:
        mine, theirs = ((v.base, v.parent, v.extent, v.subscripts, v.axes) for v in (self, other))
        return mine == theirs

    def identity_with(self, other: Base) -> Atom | None:
        """Whether this view is all of that base, or apart from it; None if it may be neither."""
        same = TRUE if other is self.base else self.base.aliases.get(other, FALSE)
        return same if same == FALSE or self.is_whole else None

    # Further views

    def transposed(self, order: Sequence[int]) -> View:
        axes = tuple(self.axes[k] for k in order)
        return View(self.base, self.extent, self.subscripts, axes, self.span, self.parent)

    def indexed(self, g: Graph, key: Sequence[ir.Subscript | None]) -> View:
        """`key` has a subscript for each axis, and None for each new one."""
        given = [part for part in key if part is not None]
        trivial = (ZERO, arrays.whole(ONE))
        if any(axis is None and part not in trivial for axis, part in zip(self.axes, given)):
            return _all_of(self.base, self.shape, self).indexed(g, key)
        sliced = [k for k, s in enumerate(self.subscripts) if isinstance(s, ir.Slice)]
        subscripts, old = list(self.subscripts), iter(self.axes)
        sources: list[int | None] = []
        for part in key:
            axis = None if part is None else next(old)
            k = None if axis is None else sliced[axis]
            if part is not None and k is not None:
                subscripts[k] = _composed(g, subscripts[k], part, self.extent[k])
            if part is None or isinstance(part, ir.Slice):
                sources.append(k)
        kept = sorted(k for k in sources if k is not None)
        axes = tuple(None if k is None else kept.index(k) for k in sources)
        return View(self.base, self.extent, tuple(subscripts), axes, g.span, self.parent)

    def reshaped(self, g: Graph, sizes: Shape) -> View:
        """NumPy copies if no strides fit. Where that is not known, the two may share memory."""
        value = arrays.reshape(g, self.read(g), sizes)
        if self.is_contiguous or len(self.axes) < 2:
            view = _all_of(self.base, value.shape, self)
            view._latest = self.read(g), value
            return view
        return self.perhaps_copied(g, value)

    def perhaps_copied(self, g: Graph, value: Atom) -> View:
        """An array that may share memory with this one. After a write to one, the other is lost."""
        copy = Base(value, g.scope, g.span, row_major=False)
        for base in (self.base, *self.base.live_aliases()):
            copy.alias(base, None)
        return View.of(copy)

    # Contents

    def read(self, g: Graph) -> Atom:
        g.reordered |= not self.is_row_major
        if self.parent:
            source, subscripts = self.parent.read(g), self.subscripts
        else:
            base, subscripts, _ = _locate(g, Access(self.base, self.subscripts, writes=False))
            source = base.read(g)
        if self._latest is None or self._latest[0] is not source:
            outer, g.span = g.span, self.span or g.span
            whole = arrays.reshape(g, source, self.extent) if self.parent else source
            needed = _trimmed(subscripts, whole.shape)
            part = g.index(whole, *needed) if needed else whole
            part = arrays.transpose(g, part, [axis for axis in self.axes if axis is not None])
            self._latest, g.span = (source, g.expanded(part, self.axes)), outer
        return self._latest[1]

    def write(self, g: Graph, value: Atom) -> None:
        """`value` has the view's shape."""
        if None in self.axes:
            sizes = zip(self.axes, value.shape)
            value = g.index(value, *(ZERO if k is None else arrays.whole(n) for k, n in sizes))
        order = [axis for axis in self.axes if axis is not None]
        value = arrays.transpose(g, value, [order.index(k) for k in range(len(order))])

        def updated(old: Callable[[], Atom], subscripts: Subscripts, shape: Shape) -> Atom:
            if not (needed := _trimmed(subscripts, shape)):
                return arrays.with_shape(g, value, shape)
            array = as_var(old())
            new = arrays.with_shape(g, value, ir.indexed_shape(array, needed))
            return g.emit(ir.Update(array, needed, new), array.name)

        if parent := self.parent:
            new = updated(
                lambda: arrays.reshape(g, parent.read(g), self.extent), self.subscripts, self.extent
            )
            parent.write(g, arrays.reshape(g, new, parent.shape))
        else:
            base, subscripts, _ = _locate(g, Access(self.base, self.subscripts, writes=True))
            base.write(g, updated(lambda: base.read(g), subscripts, base.initial.shape))


def _all_of(base: Base, shape: Shape, parent: View | None) -> View:
    everything = tuple(map(arrays.whole, shape))
    return View(base, shape, everything, tuple(range(len(shape))), parent=parent)


def _trimmed(subscripts: Subscripts, shape: Shape) -> Subscripts:
    while subscripts and subscripts[-1] == arrays.whole(shape[len(subscripts) - 1]):
        subscripts = subscripts[:-1]
    return subscripts


def _composed(g: Graph, outer: ir.Subscript, inner: ir.Subscript, size: Atom) -> ir.Subscript:
    """The subscript of an axis that `inner` makes of the slice `outer`."""
    assert isinstance(outer, ir.Slice)
    if outer == arrays.whole(size):
        return inner

    def scaled(n: Atom) -> Atom:
        return n if outer.step == ONE else g.formula(MUL, n, outer.step)

    if isinstance(inner, ir.Slice):
        start = g.plus(outer.start, scaled(inner.start))
        return ir.Slice(start, inner.count, scaled(inner.step))
    return g.plus(outer.start, scaled(arrays.in_bounds(g, inner, outer.count)))
