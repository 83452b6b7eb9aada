"""Index functions: where the elements of a view lie in the array that it is a view of.

    xs[a:b:s][i]        is    xs[a + i * s]                         `compose`
    (flatten xss)[i]    is    xss[i / m, i % m]                     `reshaped`
    (xs ++ ys)[i]       is    if i < n then xs[i] else ys[i - n]    `joined_row`

The simplifier and fusion use these to read through a view without making it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD, LT, MUL, QUOT, REM, SUB
from arrc.ir.types import I64, ONE, ZERO, Atom, Const, Var


def whole(size: Atom) -> ir.Slice:
    return ir.Slice(ZERO, size, ONE)


def as_offset(op: ir.Op | None) -> tuple[Atom, int] | None:
    """`(x, k)` if `op` adds the constant `k` to `x`."""
    match op:
        case ir.Apply(prim, (x, Const(_, value))) if prim in (ADD, SUB):
            return x, value if prim is ADD else -value
    return None


def compose(
    builder: Builder, outer: Sequence[ir.Subscript], inner: Sequence[ir.Subscript]
) -> tuple[ir.Subscript, ...]:
    """The subscripts that mean `[outer][inner]`. None of `inner` is checked."""
    rest = list(inner)
    composed = [
        _within(builder, subscript, rest.pop(0))
        if rest and isinstance(subscript, ir.Slice)
        else subscript
        for subscript in outer
    ]
    return (*composed, *rest)


def _within(builder: Builder, part: ir.Slice, subscript: ir.Subscript) -> ir.Subscript:
    def scaled(offset: Atom) -> Atom:
        return offset if part.step == ONE else builder.apply(MUL, offset, part.step)

    def moved(offset: Atom) -> Atom:
        if part.step == Const(I64, -1):
            return builder.apply(SUB, part.start, offset)
        return builder.apply(ADD, scaled(offset), part.start)

    if isinstance(subscript, ir.Slice):
        return ir.Slice(moved(subscript.start), subscript.count, scaled(subscript.step))
    return moved(ir.position(subscript))


def reshaped(
    builder: Builder, positions: Sequence[Atom], shape: Sequence[Atom], source: Sequence[Atom]
) -> list[Atom]:
    """The positions in an array of shape `source` of that element of its reshaping to `shape`."""
    shared = 0
    while shared < min(len(shape), len(source)) - 1 and shape[-1 - shared] == source[-1 - shared]:
        shared += 1
    own, theirs = len(shape) - shared, len(source) - shared

    def deeper(flat: Atom, k: int) -> Atom:
        return builder.apply(ADD, builder.apply(MUL, flat, shape[k]), positions[k])

    flat = reduce(deeper, range(1, own), positions[0])
    inner: list[Atom] = []
    for size in reversed(source[1:theirs]):
        inner.insert(0, builder.apply(REM, flat, size))
        flat = builder.apply(QUOT, flat, size)
    return [flat, *inner, *positions[own:]]


def joined_row(builder: Builder, parts: Sequence[Var], position: Atom, *inner: Atom) -> Atom:
    """`[position, *inner]` of the concatenation of `parts`, read from the part that holds it."""
    first, *others = parts
    if not others:
        return builder.index(first, position, *inner)
    size = first.shape[0]
    here = builder.body((), lambda: [builder.index(first, position, *inner)])
    later = builder.body(
        (), lambda: [joined_row(builder, others, builder.apply(SUB, position, size), *inner)]
    )
    choice = ir.If(builder.apply(LT, position, size), here, later)
    return builder.add([Var(here.results[0].type)], choice)[0]
