"""Indices, slices, updates, ranges and size coercions, with the checks that they need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.prims import LT, MUL, NE, NEG, QUOT, REM
from arrc.ir.types import BOOL, FALSE, I64, ONE, TRUE, U64, ZERO, Atom, Const, Var, as_var
from arrc.stage.emitter import Emitter
from arrc.stage.values import Value, field_of, leaves, map_leaves, rebuild, shape_of, with_field

MINUS_ONE = Const(I64, -1)


class Bounds(NamedTuple):
    """A slice as it is written."""

    start: Atom | None
    end: Atom | None
    stride: Atom | None


class Indices(NamedTuple):
    """What stands in one pair of brackets."""

    span: Span
    items: list[Atom | Bounds]


def index(e: Emitter, array: Value, indices: Indices) -> Value:
    subscripts = _subscripts(e, shape_of(array), indices)
    return map_leaves(lambda leaf: e.index(leaf, *subscripts), array)


def update(
    e: Emitter,
    target: Value,
    path: Sequence[str | Indices],
    value: Value,
    at: tuple[ir.Subscript, ...] = (),
) -> Value:
    """`target` with the part at `path` replaced; in its elements `at`, if that is given."""
    if path and isinstance(path[0], str):
        return with_field(
            target, path[0], update(e, field_of(target, path[0]), path[1:], value, at)
        )
    if path and isinstance(path[0], Indices):
        if not any(isinstance(subscript, ir.Slice) for subscript in at):
            at += _subscripts(e, shape_of(target)[len(at) :], path[0])
            return update(e, target, path[1:], value, at)
        value = update(e, map_leaves(lambda leaf: e.index(leaf, *at), target), path, value)
    if not at:
        return value
    arrays = map(as_var, leaves(target))
    return rebuild(target, [_write(e, a, at, new) for a, new in zip(arrays, leaves(value))])


def _write(e: Emitter, array: Var, at: tuple[ir.Subscript, ...], value: Atom) -> Var:
    sliced = [subscript.count for subscript in at if isinstance(subscript, ir.Slice)]
    value = coerce(e, value, [*sliced, *value.shape[len(sliced) :]])
    return e.emit(ir.Update(array, at, value))


def _subscripts(e: Emitter, shape: Sequence[Atom], indices: Indices) -> tuple[ir.Subscript, ...]:
    e.at(indices.span)
    return tuple(
        _slice(e, size, *item) if isinstance(item, Bounds) else _position(e, item)
        for size, item in zip(shape, indices.items)
    )


def _position(e: Emitter, position: Atom) -> Atom | ir.Checked:
    position = e.convert(position, I64)
    return position if e.unsafe else ir.Checked(position)


def _slice(
    e: Emitter, size: Atom, start: Atom | None, end: Atom | None, stride: Atom | None
) -> ir.Slice:
    """`start:end:stride` in a dimension of `size`. An empty slice is in bounds anywhere."""
    step = stride or ONE
    if start is None and end is None and step in (ONE, MINUS_ONE):
        return ir.Slice(ZERO if step == ONE else e.minus(size, ONE), size, step)
    written = [start or "", ":", end or "", *((":", stride) if stride else ())]
    backwards = e.apply(LT, step, ZERO)
    if not e.unsafe:
        e.require(e.apply(NE, step, ZERO), "a slice cannot have a stride of 0")
    start = start or (ZERO if backwards == FALSE else e.select(backwards, e.minus(size, ONE), ZERO))
    end = end or e.select(backwards, MINUS_ONE, size)
    count = _steps(e, start, end, step, backwards)
    if not e.unsafe:
        last = e.plus(start, e.apply(MUL, e.minus(count, ONE), step)) if step != ONE else None
        if last is None:
            inside = e.all([e.at_most(ZERO, start), e.at_most(start, end), e.at_most(end, size)])
        else:
            ends = [(e.at_most(ZERO, k), e.apply(LT, k, size)) for k in (start, last)]
            inside = e.all([e.at_most(ZERO, count), e.at_most(MINUS_ONE, end), *ends[0], *ends[1]])
        message = ["the slice [", *written, "] is out of bounds for a dimension of size ", size]
        e.require(e.either(e.equal(count, ZERO), inside), *message)
    return ir.Slice(start, count, step)


def _steps(e: Emitter, start: Atom, end: Atom, step: Atom, backwards: Atom) -> Atom:
    """How many of `start`, `start + step`, ... come before `end`; at most 0 if they lead away."""
    if step == ONE:
        return e.minus(end, start)
    if step == MINUS_ONE:
        return e.minus(start, end)
    before_end = e.minus(e.minus(end, start), e.select(backwards, MINUS_ONE, ONE))
    # Adding the step before dividing would do for both cases, but can overflow in the first.
    ahead = e.select(backwards, e.apply(LT, end, start), e.apply(LT, start, end))
    whole = e.apply(QUOT, e.select(ahead, before_end, e.plus(before_end, step)), step)
    return e.plus(whole, e.convert(ahead, I64))


def range_of(e: Emitter, first: Atom, second: Atom | None, end: Atom, kind: str) -> Var:
    """`first..second...end`, where `kind` is the dots before `end`."""
    downwards = e.apply(LT, second, first) if second else Const(BOOL, kind == "..>")
    moves = e.apply(NE, first, second) if second else TRUE
    direction = TRUE if kind == "..." else e.equal(downwards, Const(BOOL, kind == "..>"))
    if isinstance(downwards, Const):
        ordered = e.at_most(end, first) if downwards.value else e.at_most(first, end)
    else:
        ordered = e.select(downwards, e.at_most(end, first), e.at_most(first, end))
    written = ["the range ", first, *(("..", second) if second else ()), kind, end]
    e.require(e.all([moves, direction, ordered]), *written, " does not lead to its end")

    start, stop = e.convert(first, I64), e.convert(end, I64)
    step = e.minus(e.convert(second, I64), start) if second else MINUS_ONE if kind == "..>" else ONE
    if start == ZERO and step == ONE and first.type is I64 and kind == "..<":
        return e.emit(ir.Iota(stop))
    count = _range_length(e, start, stop, step, downwards, kind == "...")
    if first.scalar.bits == 64:
        e.require(e.at_most(ONE if kind == "..." else ZERO, count), *written, " is too long")

    def element(i: Atom) -> list[Atom]:
        offset = i if step == ONE else e.apply(MUL, i, step)
        return [e.convert(e.plus(start, offset), first.scalar)]

    return e.tabulate([count], element)[0]


def _range_length(
    e: Emitter, start: Atom, stop: Atom, step: Atom, downwards: Atom, inclusive: bool
) -> Atom:
    """Distances are divided as unsigned numbers, since they may not fit in an i64."""

    def magnitude(difference: Atom) -> Atom:
        if downwards == FALSE:
            return difference
        return e.select(downwards, e.apply(NEG, difference), difference)

    distance, stride = magnitude(e.minus(stop, start)), magnitude(step)
    if stride == ONE:
        return e.plus(distance, ONE) if inclusive else distance
    distance, stride = e.convert(distance, U64), e.convert(stride, U64)
    partial = TRUE if inclusive else e.apply(NE, e.apply(REM, distance, stride), Const(U64, 0))
    return e.plus(e.convert(e.apply(QUOT, distance, stride), I64), e.convert(partial, I64))


def coerce(e: Emitter, array: Atom, sizes: Sequence[Atom | None]) -> Atom:
    """The array with these sizes, which are checked to equal its own."""
    shape = tuple(size or own for size, own in zip(sizes, array.shape, strict=True))
    if shape == array.shape:
        return array
    if not e.unsafe:
        same = e.all(map(e.equal, array.shape, shape))
        found, wanted = ([s for d in dims for s in ("[", d, "]")] for dims in (array.shape, shape))
        e.require(same, "an array of shape ", *found, " cannot be given the shape ", *wanted)
    return e.emit(ir.Reshape(as_var(array), shape))
