"""Indices, slices, updates, ranges and size coercions, with the checks that they need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.prims import ADD, LT, MUL, NE, QUOT
from arrc.ir.types import FALSE, I64, ONE, TRUE, ZERO, Atom, Const, Var, as_var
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
            inside = e.all(e.at_most(ZERO, start), e.at_most(start, end), e.at_most(end, size))
        else:
            ends = [(e.at_most(ZERO, k), e.apply(LT, k, size)) for k in (start, last)]
            inside = e.all(e.at_most(ZERO, count), e.at_most(MINUS_ONE, end), *ends[0], *ends[1])
        message = ["the slice [", *written, "] is out of bounds for a dimension of size ", size]
        e.require(e.either(e.equal(count, ZERO), inside), *message)
    return ir.Slice(start, count, step)


def _steps(e: Emitter, start: Atom, end: Atom, step: Atom, backwards: Atom) -> Atom:
    """How many of `start`, `start + step`, ... come before `end`."""
    if step == ONE:
        return e.minus(end, start)
    if step == MINUS_ONE:
        return e.minus(start, end)
    rounding = e.minus(step, e.select(backwards, MINUS_ONE, ONE))
    return e.apply(QUOT, e.plus(e.minus(end, start), rounding), step)


def range_of(e: Emitter, first: Atom, second: Atom | None, end: Atom, kind: str) -> Var:
    """`first..second...end`, where `kind` is the dots before `end`."""
    start, stop = e.convert(first, I64), e.convert(end, I64)
    default = MINUS_ONE if kind == "..>" else ONE
    step = e.minus(e.convert(second, I64), start) if second else default
    downwards = e.apply(LT, step, ZERO)
    direction = TRUE if kind == "..." else e.equal(downwards, TRUE if kind == "..>" else FALSE)
    ordered = e.select(downwards, e.at_most(end, first), e.at_most(first, end))
    written = [first, *(("..", second) if second else ()), kind, end]
    valid = e.all(e.apply(NE, step, ZERO), direction, ordered)
    e.require(valid, "the range ", *written, " is invalid: its steps do not lead to its end")
    if kind == "...":
        stop = e.plus(stop, e.select(downwards, MINUS_ONE, ONE))
    count = _steps(e, start, stop, step, downwards)
    if start == ZERO and step == ONE and first.type is I64 and kind == "..<":
        return e.emit(ir.Iota(count))
    count = e.checked_size(count)  # the distance may have overflowed

    def element(i: Atom) -> list[Atom]:
        offset = i if step == ONE else e.apply(MUL, i, step)
        return [e.convert(e.apply(ADD, start, offset), first.scalar)]

    return e.tabulate([count], element)[0]


def coerce(e: Emitter, array: Atom, sizes: Sequence[Atom | None]) -> Atom:
    """The array with these sizes, which are checked to equal its own."""
    shape = tuple(size or own for size, own in zip(sizes, array.shape, strict=True))
    if shape == array.shape:
        return array
    if not e.unsafe:
        same = e.all(*map(e.equal, array.shape, shape))
        found, wanted = ([s for d in dims for s in ("[", d, "]")] for dims in (array.shape, shape))
        e.require(same, "an array of shape ", *found, " cannot be given the shape ", *wanted)
    return e.emit(ir.Reshape(as_var(array), shape))
