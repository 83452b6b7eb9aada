"""Loop parallelisation: a loop whose iterations are proved independent becomes a `Parallel`.

    for i in range(1, n):                   rows = map (\\i -> f b[i] a[0]) (1..<n)
        a[i] = f(b[i], a[0])        ->      a with [1:n] = rows

Each array that the loop writes must have an axis on which the counter picks one position. An
iteration then owns a slab of it, which it gets as an array of its own. By Bernstein's conditions,
any other read of that array must lie outside the slabs of all iterations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from arrc.ir import nodes as ir
from arrc.ir.analysis.linear import Linear
from arrc.ir.prims import MAX
from arrc.ir.types import I64, ONE, ZERO, Atom, Const, Var
from arrc.tracing import arrays
from arrc.tracing.bounds import affine, at_most, atom_of, same
from arrc.tracing.graph import Graph
from arrc.tracing.python.joins import Join
from arrc.tracing.views import Access, Base, View

# A slab that an iteration may only partly write is copied. That is worth it if it is this small,
# or if the iteration has a loop of its own.
_SMALL_AXIS = 16


class Dependent(BaseException):
    """One iteration may touch what another writes."""


def _ends(g: Graph, subscript: ir.Subscript) -> tuple[Linear, Linear] | None:
    """The lowest and the highest position."""
    if not isinstance(subscript, ir.Slice):
        return (affine(g, ir.position(subscript)),) * 2
    if not isinstance(subscript.step, Const):
        return None
    first = affine(g, subscript.start)
    last = first + (affine(g, subscript.count) - 1) * subscript.step.value
    return (first, last) if subscript.step.value > 0 else (last, first)


def _equal(g: Graph, a: ir.Subscript, b: ir.Subscript) -> bool:
    if isinstance(a, ir.Slice) and isinstance(b, ir.Slice):
        return a.step == b.step and same(g, a.start, b.start) and same(g, a.count, b.count)
    if isinstance(a, ir.Slice) or isinstance(b, ir.Slice):
        return False
    return same(g, ir.position(a), ir.position(b))


class _Slab:
    """The `part` of a base that an iteration owns, and the `hull` of all iterations' parts.

    `axis` is the one that the counter picks from. It is `loose` if the part is a large axis that
    the writes may not cover.
    """

    def __init__(self, g: Graph, base: Base, counter: Var, count: Atom, writes: list[Any]) -> None:
        self.g, self.base, self.own = g, base, base
        self.axis, self.loose = -1, False
        self.part: list[ir.Subscript] = []
        self.hull: list[ir.Subscript] = []
        for axis, (size, (first, *others)) in enumerate(zip(base.initial.shape, zip(*writes))):
            agreed = not isinstance(first, ir.Checked) and all(_equal(g, first, s) for s in others)
            part = hull = self._invariant(first) if agreed else None
            if agreed and part is None and self.axis < 0 and isinstance(first, Var):
                form = affine(g, first)
                step = form.terms.get(counter, 0)
                if step and (start := self._outside(form - Linear({counter: step}))):
                    self.axis, part, hull = axis, first, ir.Slice(start, count, Const(I64, step))
            if part is None or hull is None:
                part = hull = arrays.whole(size)
                example = g.assumptions.example(size)
                self.loose |= example is None or example.value > _SMALL_AXIS
            self.part.append(part)
            self.hull.append(hull)
        if self.axis < 0 or base.live_aliases():
            raise Dependent

    def _outside(self, form: Linear) -> Atom | None:
        """The form as an atom, if it can be computed before the loop."""
        g = self.g
        return atom_of(g, form) if all(map(g.is_visible, form.terms)) else None

    def _invariant(self, subscript: ir.Subscript) -> ir.Subscript | None:
        if not isinstance(subscript, ir.Slice):
            return self._outside(affine(self.g, ir.position(subscript)))
        start, count = (
            self._outside(affine(self.g, x)) for x in (subscript.start, subscript.count)
        )
        fixed = isinstance(subscript.step, Const)
        return ir.Slice(start, count, subscript.step) if start and count and fixed else None

    def __call__(self, access: Access) -> Access:
        """The access to the iteration's own array, or as it is if no iteration writes there."""
        parts = zip(access.subscripts, self.part, self.base.initial.shape)
        local = [self._within(*each) for each in parts]
        if False not in local:
            return Access(self.own, tuple(s for s in local if s is not True), access.writes)
        if not access.writes and any(map(self._apart, access.subscripts, self.hull)):
            return access
        raise Dependent

    def _within(self, given: ir.Subscript, part: ir.Subscript, size: Atom) -> Any:
        """The subscript relative to the part; True if the axis is gone, False if it is outside."""
        g = self.g
        if not isinstance(part, ir.Slice):
            return _equal(g, given, part)
        if _equal(g, given, part):
            return arrays.whole(part.count)
        if part == arrays.whole(size):
            return given
        inner, outer = _ends(g, given), _ends(g, part)
        if not (inner and outer and part.step == ONE):
            return False
        if not (at_most(g, outer[0], inner[0]) and at_most(g, inner[1], outer[1])):
            return False
        if isinstance(given, ir.Slice):
            return ir.Slice(atom_of(g, affine(g, given.start) - outer[0]), given.count, given.step)
        return atom_of(g, inner[0] - outer[0])

    def _apart(self, given: ir.Subscript, hull: ir.Subscript) -> bool:
        a, b = _ends(self.g, given), _ends(self.g, hull)
        return bool(
            a and b and (at_most(self.g, a[1] + 1, b[0]) or at_most(self.g, b[1] + 1, a[0]))
        )

    def view(self, subscripts: Sequence[ir.Subscript]) -> View:
        """The counter's axis comes first, if it is there."""
        sliced = [k for k, s in enumerate(subscripts) if isinstance(s, ir.Slice)]
        axes = sorted(range(len(sliced)), key=lambda k: sliced[k] != self.axis)
        return View(self.base, self.base.initial.shape, tuple(subscripts), tuple(axes))


def run_in_parallel(
    loop: Join,
    counter: Var,
    count: Atom,
    step: Callable[[Atom], Any],
    accesses: list[Access],
    first_node: int,
) -> bool:
    """Emits the loop if it can. A first tracing made these `accesses` and the latest nodes."""
    g, outer, known = loop.g, loop.g.slabs, len(loop.g.accesses)
    count = count if count in g.sizes else g.formula(MAX, count, ZERO)
    scope = g.new_scope([counter], statement=True)
    scope.loop = counter, count
    nested = any(isinstance(n.statement.op, ir.Loop | ir.Parallel) for n in g.nodes[first_node:])
    try:
        slabs = {}
        for base in loop.written:
            writes = [a.subscripts for a in accesses if a.base is base and a.writes]
            slabs[base] = _Slab(g, base, counter, count, writes)
        if not slabs or (not nested and any(slab.loose for slab in slabs.values())):
            return False
        for access in accesses:
            if access.base in slabs:
                slabs[access.base](access)
        g.versions = dict(loop.versions)
        with g.inside(scope):
            for slab in slabs.values():
                slab.own = Base(slab.view(slab.part).read(g), g.scope, None)
            g.slabs = outer | slabs
            step(counter)
            rows = tuple(slab.own.read(g) for slab in slabs.values())
            if loop.changes() or any(
                loop.is_outer(base) and value is not loop.versions.get(base)
                for base, value in g.versions.items()
            ):
                raise Dependent
    except Dependent:
        del g.accesses[known:]
        return False
    finally:
        g.slabs = outer
        loop.undo()
    scope.is_kept = True
    results = g.parallel([count], ir.Body((counter,), (), rows), [ir.Map()] * len(rows))
    g.versions = dict(g.versions)
    for slab, result in zip(slabs.values(), results):
        slab.view(slab.hull).write(g, result)
    return True
