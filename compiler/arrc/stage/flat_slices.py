"""`flat_index_*` and `flat_update_*`: a vector seen through an offset, and a stride for each axis.

The slice is a map over its own positions, which fusion computes where it is read.
"""

from __future__ import annotations

from collections.abc import Sequence

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.accumulators import accumulate, for_each
from arrc.ir.types import F64, ONE, ZERO, Atom, Const, Var, as_var
from arrc.stage import soacs
from arrc.stage.emitter import Emitter
from arrc.stage.values import Value, leaves, length, rebuild, shape_of


def _check(
    e: Emitter, size: Atom, offset: Atom, counts: Sequence[Atom], steps: Sequence[Atom]
) -> None:
    """The first and last positions must exist, unless the slice is empty."""
    low = high = offset
    fits = []
    for count, step in zip(counts, steps):
        last = e.minus(count, ONE)
        reach = e.apply(p.MUL, last, step)
        low, high = (
            e.plus(low, e.apply(p.MIN, reach, ZERO)),
            e.plus(high, e.apply(p.MAX, reach, ZERO)),
        )
        unwrapped = e.apply(p.MUL, e.convert(last, F64), e.convert(step, F64))
        fits.append(e.apply(p.LT, e.apply(p.ABS, unwrapped), Const(F64, 2**60)))
    ends = [e.at_most(ZERO, low), e.at_most(low, high), e.apply(p.LT, high, size)]
    holds = e.all([*fits, *ends])
    for count in counts:
        holds = e.either(holds, e.equal(count, ZERO))
    message = "a flat slice from ", low, " to ", high, " is out of bounds for an array of shape ["
    if not e.unsafe:
        e.require(holds, *message, size, "]")


def _position(e: Emitter, offset: Atom, point: Sequence[Atom], steps: Sequence[Atom]) -> Atom:
    for index, step in zip(point, steps):
        offset = e.plus(offset, e.apply(p.MUL, index, step))
    return offset


def index(e: Emitter, array: Value, offset: Atom, *axes: Atom) -> Value:
    counts, steps = [e.checked_size(count) for count in axes[::2]], axes[1::2]
    _check(e, length(array), offset, counts, steps)

    def part(*point: Var) -> Value:
        if len(point) == len(counts):
            return soacs.row(e, array, _position(e, offset, point, steps))
        return soacs.tabulate(e, counts[len(point)], lambda i: part(*point, i))

    return part()


def update(e: Emitter, array: Value, offset: Atom, *rest: Value) -> Value:
    steps, values = leaves(*rest[:-1]), rest[-1]
    counts = shape_of(values)[: len(steps)]
    _check(e, length(array), offset, counts, steps)

    def written(target: Atom, source: Atom) -> Var:
        def write(own: Var, point: tuple[Atom, ...]) -> Var:
            value = e.emit(ir.Index(as_var(source), point))
            return accumulate(e, own, [_position(e, offset, point, steps)], value, None)

        return for_each(e, counts, as_var(target), None, write)

    return rebuild(array, [written(*pair) for pair in zip(leaves(array), leaves(values))])
