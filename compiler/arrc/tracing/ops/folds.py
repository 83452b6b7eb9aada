"""Operations that combine elements: folds, scans, `permute` and `filter`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.prims import ADD, EQ, LE, LT, SUB
from arrc.ir.types import BOOL, I64, ONE, ZERO, Atom, Const, Scalar, Var, as_var
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import Shape, current
from arrc.tracing.monoids import Element, Monoid, reduced
from arrc.tracing.ops.lambdas import invoke
from arrc.tracing.ops.shapes import Lambda, columns, index_value, tabulated
from arrc.tracing.scalars import Operand, cast, promoted
from arrc.tracing.values import (
    Traced,
    described,
    operands,
    operation,
    positions,
    scalar_of,
    wrapped,
)

ignore = -1

_NO_START = object()


class _Combination:
    """An operator with an array, and perhaps a start, whose types are promoted to one."""

    def __init__(self, f: Lambda, start: Any, array: Any, flipped: bool = False) -> None:
        g = self.g = current()
        self.like, self.parts = array, columns(array)
        if not self.parts[0].shape:
            g.fail("an array is needed here, not a scalar", "The array is the last argument.")
        self.start: Element | None = None
        types = [part.scalar for part in self.parts]
        if start is not _NO_START:
            given = operands(start)
            if trees.outline(start) != trees.outline(array) or any(z.atom.shape for z in given):
                g.fail(f"the initial value is {described(start)}, but the array {described(array)}")
            types = [promoted([z, Operand(part)]) for z, part in zip(given, self.parts)]
            self.start = [cast(g, z, type) for z, type in zip(given, types)]
        self.monoid = _monoid(f, array, types, flipped)

    def scan(self, parts: Sequence[Atom]) -> Sequence[Atom]:
        g, (*rows, n) = self.g, parts[0].shape
        count = n if self.start is None else g.formula(ADD, n, ONE)
        read = self.monoid.reader
        return g.nest(
            tuple(rows), lambda *row: self.monoid.scan(self.start, count, read(parts, row))
        )


def _monoid(f: Lambda, like: Any, types: Sequence[Scalar], flipped: bool) -> Monoid:
    g = current()

    def combine(left: Element, right: Element) -> Element:
        a, b = wrapped(like, left), wrapped(like, right)
        result = invoke(f, b, a) if flipped else invoke(f, a, b)
        found = operands(result)
        fits = trees.outline(result) == trees.outline(like) and all(
            not r.atom.shape and (promoted([r, Operand(x)]) if r.weak else r.atom.type) is x.type
            for r, x in zip(found, left)
        )
        if not fits:
            g.fail(
                f"the operator combines {described(a)} values, but returns {described(result)}",
                "It must return the type that it takes; `.astype(...)` converts a value.",
            )
        return [cast(g, r, type) for r, type in zip(found, types)]

    return Monoid(g, combine, types)


@operation
def fold(f: Lambda, start: Any, array: Any) -> Any:
    """Combines `start` and the elements along the innermost axis, in order.

    `f` must be associative. It need not commute, and `start` need not be neutral.
    """
    c = _Combination(f, start, array)
    return wrapped(array, c.monoid.fold_rows(c.start, c.parts))


@operation
def fold1(f: Lambda, array: Any) -> Any:
    """As `fold`, with no initial value. It fails on an empty row."""
    return fold(f, _NO_START, array)


@operation
def fold_seg(f: Lambda, start: Any, array: Any, segments: Any) -> Any:
    """A `fold` of each segment of the innermost axis, given their lengths, which add up to its."""
    c = _Combination(f, start, array)
    g, (*rows, n) = c.g, c.parts[0].shape
    lengths, ends = _segments(segments, n, shortest=int(c.start is None))

    def segment(*index: Atom) -> Element:
        length, end = (g.element(part, index[-1:]) for part in (lengths, ends))
        first, read = g.apply(SUB, end, length), c.monoid.reader(c.parts, index[:-1])
        return c.monoid.fold(c.start, length, lambda i: read(g.apply(ADD, first, i)))

    totals = g.nest((*rows, *lengths.shape), segment)
    # With no segment, nothing has looked at the ends.
    covered = g.either(g.formula(LT, ZERO, lengths.shape[0]), g.formula(EQ, n, ZERO))
    message = "there are no segments, but the innermost axis has the length ", n
    return wrapped(array, (g.checked(total, covered, *message) for total in totals))


def _segments(segments: Any, total: Atom, shortest: int) -> tuple[Atom, Atom]:
    """The lengths, and where each segment ends, checked to cover `total` elements."""
    g, given = current(), columns(segments)[0]
    if isinstance(segments, list) and not segments:
        given = arrays.converted(g, Operand(given), I64)
    if len(given.shape) != 1 or not given.scalar.is_integer:
        g.fail(f"the segments' lengths must be a vector of integers, not {described(segments)}")

    def length(x: Atom) -> Atom:
        x = g.convert(x, I64)
        fits = g.all([g.apply(LE, Const(I64, shortest), x), g.apply(LE, x, total)])
        return g.checked(x, fits, "a segment's length is ", x, f", not from {shortest} to ", total)

    lengths = arrays.broadcast(g, length, [given])
    ends = scanl1(np.add, Traced(lengths))._atom
    found = reduced(g, np.add, lengths)
    message = "the segments' lengths add up to ", found, ", not to the array's ", total
    return lengths, g.checked(ends, g.apply(EQ, found, total), *message)


@operation
def fold1_seg(f: Lambda, array: Any, segments: Any) -> Any:
    """As `fold_seg`, with no initial value. It fails on an empty segment."""
    return fold_seg(f, _NO_START, array, segments)


@operation
def scanl(f: Lambda, start: Any, array: Any) -> Any:
    """`[start, f(start, x0), f(f(start, x0), x1), ...]` along the innermost axis: n + 1 values."""
    c = _Combination(f, start, array)
    return wrapped(array, c.scan(c.parts))


@operation
def scanl1(f: Lambda, array: Any) -> Any:
    """`[x0, f(x0, x1), ...]` along the innermost axis: n values, as `np.cumsum` gives."""
    return scanl(f, _NO_START, array)


@operation
def scanr(f: Lambda, start: Any, array: Any) -> Any:
    """`[..., f(y, f(z, start)), f(z, start), start]` along the innermost axis: n + 1 values."""
    c = _Combination(f, start, array, flipped=True)
    backwards = c.scan([arrays.reverse(c.g, part) for part in c.parts])
    return wrapped(array, (arrays.reverse(c.g, part) for part in backwards))


@operation
def scanr1(f: Lambda, array: Any) -> Any:
    """`[..., f(y, z), z]` along the innermost axis: n values."""
    return scanr(f, _NO_START, array)


@operation
def scanl_total(f: Lambda, start: Any, array: Any) -> tuple[Any, Any]:
    """Accelerate's `scanl'`: the first n values of `scanl`, and the last."""
    prefixes, n = scanl(f, start, array), columns(array)[0].shape[-1]
    return _split(prefixes, ir.Slice(ZERO, n, ONE), n)


@operation
def scanr_total(f: Lambda, start: Any, array: Any) -> tuple[Any, Any]:
    """Accelerate's `scanr'`: the last n values of `scanr`, and the first."""
    prefixes, n = scanr(f, start, array), columns(array)[0].shape[-1]
    return _split(prefixes, ir.Slice(ONE, n, ONE), ZERO)


def _split(prefixes: Any, most: ir.Slice, total: Atom) -> tuple[Any, Any]:
    def part(which: ir.Slice | Atom) -> Any:
        return wrapped(
            prefixes, (arrays.along_last(current(), a, which) for a in columns(prefixes))
        )

    return part(most), part(total)


@operation
def permute(f: Lambda, defaults: Any, target: Lambda, array: Any) -> Any:
    """`defaults`, with each element of `array` combined into the place `target(index)`.

    `f(new, old)` must be associative and commutative. An element whose target is `ignore` is left
    out; any other target out of bounds is an error.
    """
    g, bins, parts = current(), columns(defaults), columns(array)
    if trees.outline(defaults) != trees.outline(array) or not bins[0].shape:
        g.fail(f"the defaults are {described(defaults)}, but the array is {described(array)}")
    types = [promoted([Operand(a), Operand(b)]) for a, b in zip(bins, parts)]
    bins = [arrays.converted(g, Operand(a), type) for a, type in zip(bins, types)]
    monoid, shape = _monoid(f, array, types, flipped=True), bins[0].shape
    vectors = [arrays.flat(g, part) for part in parts]

    def send(i: Atom) -> list[Atom]:
        place = _place(invoke(target, index_value(arrays.unravelled(g, i, parts[0].shape))), shape)
        return [*place, *monoid.wrap(monoid.reader(vectors, ())(i))]

    into = bins if monoid.is_known else g.nest(shape, lambda *_: monoid.neutral)
    output = ir.Hist(monoid.operator(), monoid.neutral, tuple(map(as_var, into)), len(shape))
    filled = g.parallel(vectors[0].shape, g.body([Var(I64, "i")], send), [output])
    if monoid.is_known:
        return wrapped(defaults, filled)

    def with_default(*index: Atom) -> Element:
        old, new = ([g.element(part, index) for part in side] for side in (bins, filled))
        return monoid.unwrap(monoid.join(monoid.wrap(old), new))

    return wrapped(defaults, g.nest(shape, with_default))


def _place(target: Any, shape: Shape) -> Shape:
    """A target that is checked to be in bounds, or to be `ignore` on every axis."""
    g, place = current(), positions(target)
    if place == (Const(I64, ignore),):
        place *= len(shape)
    if len(place) != len(shape):
        g.fail(f"the target has {len(place)} indices, but the defaults have {len(shape)} axes")
    inside = g.all(
        g.apply(*test) for i, n in zip(place, shape) for test in ((LE, ZERO, i), (LT, i, n))
    )
    ignored = g.all(g.apply(EQ, i, Const(I64, ignore)) for i in place)
    message = "the target ", *arrays.shown(place), " is outside the shape ", *arrays.shown(shape)
    return g.checked(place[0], g.either(inside, ignored), *message), *place[1:]


@operation
def filter(keep: Lambda, array: Any) -> Any:
    """The vector of the elements for which `keep` holds, in order.

    For an array of several axes, the result is that vector and the number kept from each row.
    """
    g, parts = current(), columns(array)
    shape = parts[0].shape

    def holds(elements: Sequence[Atom]) -> Atom:
        return scalar_of(invoke(keep, wrapped(array, elements)), BOOL, "the predicate's result")

    if len(shape) < 2:
        return wrapped(array, arrays.keep(g, parts, lambda _, elements: holds(elements)))
    mask = tabulated(shape, lambda index: Traced(holds([g.element(a, index) for a in parts])))
    return wrapped(array, (Traced(part)[mask]._atom for part in parts)), mask.sum(-1)
