"""Stages `scatter_stream`, `scatter_pieces`, `hist_stream` and `acc_write`.

An accumulator is a record of its state, which loops and branches hand on, and of the function that
writes to it. The IR's accumulators have primitive operators. For any other, the writes are counted,
collected in arrays, and given to an ordinary histogram.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.accumulators import accumulate, either, primitives_of, within
from arrc.ir.types import I64, ONE, ZERO, Atom, Const, Var, as_var
from arrc.stage import soacs
from arrc.stage.emitter import Emitter
from arrc.stage.values import (
    Function,
    Record,
    Value,
    atom,
    call,
    field_of,
    leaves,
    length,
    rebuild,
    tuple_of,
    with_field,
)

# Takes the state, a position and a value, and gives the next state.
Writer = Callable[[list[Atom], Atom, Value], Sequence[Atom]]


def write(_: Emitter, target: Value, position: Value, value: Value) -> Value:
    state = call(field_of(target, "write"), field_of(target, "state"), position, value)
    return with_field(target, "state", state)


def _run(function: Value, element: Value, state: Sequence[Atom], writer: Writer) -> list[Atom]:
    step = Function(3, lambda state, i, value: tuple_of(writer(leaves(state), i, value)))
    return leaves(call(function, Record({"state": tuple_of(state), "write": step}), element))


def _stream(
    e: Emitter, dest: Value, operators: Sequence[p.Prim | None], function: Value, items: Value
) -> Value:
    def writer(arrays: list[Atom], position: Atom, value: Value) -> Sequence[Atom]:
        def writes() -> list[Var]:
            parts = zip(map(as_var, arrays), leaves(value), operators)
            return [accumulate(e, array, [position], new, op) for array, new, op in parts]

        return either(e, within(e, arrays[0].shape, [position]), writes, arrays)

    own = [e.emit(ir.Same(leaf)) for leaf in leaves(dest)]
    body = e.body([Var(I64)], lambda i: _run(function, soacs.row(e, items, i), own, writer))
    outputs = [ir.Accumulator((array,), op) for array, op in zip(own, operators)]
    return rebuild(dest, e.parallel([length(items)], body, outputs))


def scatter_stream(e: Emitter, dest: Value, function: Value, items: Value) -> Value:
    return _stream(e, dest, [None] * len(leaves(dest)), function, items)


def scatter_pieces(e: Emitter, dest: Value, starts: Value, function: Value, items: Value) -> Value:
    """A nest of accumulators, so that a piece's elements are written in parallel too."""

    def writes(i: Var) -> Sequence[Atom]:
        start, piece = e.index(atom(starts), i), call(function, soacs.row(e, items, i))
        inner = [e.emit(ir.Same(array)) for array in own]

        def write(j: Var) -> Sequence[Atom]:
            position = e.plus(start, j)

            def inside() -> list[Var]:
                parts = zip(inner, leaves(soacs.row(e, piece, j)))
                return [accumulate(e, array, [position], new, None) for array, new in parts]

            return either(e, within(e, inner[0].shape, [position]), inside, inner)

        outputs = [ir.Accumulator((array,)) for array in inner]
        return e.parallel([length(piece)], e.body([Var(I64)], write), outputs)

    own = [e.emit(ir.Same(leaf)) for leaf in leaves(dest)]
    outputs = [ir.Accumulator((array,)) for array in own]
    return rebuild(dest, e.parallel([length(items)], e.body([Var(I64)], writes), outputs))


def hist_stream(
    e: Emitter, dest: Value, op: Value, neutral: Value, function: Value, items: Value
) -> Value:
    if operators := primitives_of(soacs.operator(e, op, neutral)):
        return _stream(e, dest, operators, function, items)
    return soacs.histogram(e, dest, op, neutral, *_collected(e, neutral, function, items))


def _collected(e: Emitter, like: Value, function: Value, items: Value) -> tuple[Value, Value]:
    """The positions and the values of all writes."""

    def count(i: Var) -> Value:
        element = soacs.row(e, items, i)
        return _run(function, element, [ZERO], lambda state, *_: [e.plus(state[0], ONE)])[0]

    def append(state: list[Atom], position: Atom, value: Value) -> Sequence[Atom]:
        parts = zip(map(as_var, state[1:]), leaves(position, value))
        written = [accumulate(e, array, state[:1], new, None) for array, new in parts]
        return [e.plus(state[0], ONE), *written]

    def collect(i: Var) -> Sequence[Atom]:
        start = e.minus(e.index(ends, i), e.index(counts, i))
        return _run(function, soacs.row(e, items, i), [start, *arrays], append)[1:]

    plus = Function(2, lambda a, b: e.apply(p.ADD, a, b))
    counts = atom(soacs.tabulate(e, length(items), count))
    ends = atom(soacs.scan(e, plus, ZERO, counts))
    total = e.clamped_size(atom(soacs.reduce(e, plus, ZERO, counts, commutative=True)))
    parts = leaves(Const(I64, 0), like)
    arrays = [e.emit(ir.Blank(part.scalar, (total, *part.shape))) for part in parts]
    outputs = [ir.Accumulator((array,)) for array in arrays]
    positions, *values = e.parallel([length(items)], e.body([Var(I64)], collect), outputs)
    return positions, rebuild(like, values)
