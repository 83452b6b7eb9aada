"""Sequentialisation: a parallel operation of one axis as a plain loop.

s = parallel (i < n) reduce xs[i] from 0    ->    s = loop (s = 0) for i < n do s + xs[i]
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import assert_never

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD, AND, LE, LT
from arrc.ir.traverse import Substitution
from arrc.ir.types import ONE, TRUE, ZERO, Atom, Var, as_var


def to_loop(builder: Builder, statement: ir.Statement, op: ir.Parallel) -> None:
    """Emits a `Loop` whose state holds each output's accumulators and arrays."""
    (count,), (counter,) = op.space, op.body.params
    channels = list(op.channels(statement.results))
    initial = [_start(builder, channel, count) for channel in channels]
    states = [[Var(value.type) for value in values] for values in initial]
    written = {
        channel.output.into[0]: state[0]
        for channel, state in zip(channels, states)
        if isinstance(channel.output, ir.InPlace)
    }

    def body(*_: Var) -> list[Atom]:
        inside = Substitution(written)
        builder.statements.extend(map(inside.statement, op.body.statements))
        return [
            value
            for channel, state in zip(channels, states)
            for value in _step(
                builder, channel.output, inside.atoms(channel.values), state, counter
            )
        ]

    step = builder.body([counter, *(var for state in states for var in state)], body)
    finals = [[Var(var.type) for var in state] for state in states]
    loop = ir.Loop(count, None, tuple(value for values in initial for value in values), step)
    builder.add([var for final in finals for var in final], loop)
    for channel, final in zip(channels, finals):
        _finish(builder, channel, final)


def _start(builder: Builder, channel: ir.Channel, count: Atom) -> Sequence[Atom]:
    def blanks(arrays: Sequence[Var]) -> Sequence[Var]:
        shaped = (ir.Blank(array.scalar, (count, *array.shape[1:])) for array in arrays)
        return channel.output.into or [builder.emit(blank) for blank in shaped]

    match channel.output:
        case ir.Reduce(neutral=neutral):
            return neutral
        case ir.Scan(neutral=neutral):
            return [*neutral, *blanks(channel.results)]
        case ir.Filter():
            return [ZERO, *blanks(channel.results[1:])]
        case _:
            return blanks(channel.results)


def _step(
    builder: Builder, output: ir.Output, values: Sequence[Atom], state: Sequence[Var], counter: Var
) -> Sequence[Atom]:
    """The output's next state."""
    match output:
        case ir.Map():
            return _write(builder, state, [counter], values)
        case ir.Reduce():
            return builder.inline(output.operator, [*state, *values])
        case ir.Scan():
            totals = builder.inline(output.operator, [*state[: output.takes], *values])
            return [*totals, *_write(builder, state[output.takes :], [counter], totals)]
        case ir.Filter():
            kept, *arrays = state

            def keep() -> list[Atom]:
                return [builder.apply(ADD, kept, ONE), *_write(builder, arrays, [kept], values[1:])]

            return _when(builder, values[0], keep, state)
        case ir.Scatter():
            return [scatter(builder, output, state[0], values)]
        case ir.Hist():
            return _bin(builder, output, state, values)
        case ir.InPlace():
            return values
        case _:
            assert_never(output)


def _finish(builder: Builder, channel: ir.Channel, final: Sequence[Var]) -> None:
    ops: list[ir.Op] = [ir.Same(var) for var in final[len(final) - len(channel.results) :]]
    if isinstance(channel.output, ir.Reduce):
        # An accumulator may be an alias of an input, whereas a reduction's result is new.
        ops = [ir.Copy(var) if var.is_array else ir.Same(var) for var in final]
    elif isinstance(channel.output, ir.Filter):
        ops[1:] = [ir.Index(var, (ir.Slice(ZERO, channel.results[0], ONE),)) for var in final[1:]]
    for result, op in zip(channel.results, ops):
        builder.add([result], op)


def scatter(builder: Builder, output: ir.Scatter, array: Var, values: Sequence[Atom]) -> Var:
    """`array` after one point's writes."""

    def write(array: Var, start: int) -> Var:
        *position, value = values[start : start + output.rank + 1]
        within = _within(builder, array, position)
        return _when(builder, within, lambda: _write(builder, [array], position, [value]), [array])[
            0
        ]

    return reduce(write, range(0, len(values), output.rank + 1), array)


def _bin(
    builder: Builder, output: ir.Hist, arrays: Sequence[Var], values: Sequence[Atom]
) -> Sequence[Var]:
    position = values[: output.rank]

    def combine() -> list[Var]:
        old = [builder.index(array, *position) for array in arrays]
        new = builder.inline(output.operator, [*old, *values[output.rank :]])
        # A new row may be a view of an old one.
        apart = [builder.emit(ir.Copy(as_var(v))) if v.is_array else v for v in new]
        return _write(builder, arrays, position, apart)

    return _when(builder, _within(builder, arrays[0], position), combine, arrays)


def _write(
    builder: Builder, arrays: Sequence[Var], position: Sequence[Atom], values: Sequence[Atom]
) -> list[Var]:
    return [builder.emit(ir.Update(a, tuple(position), v)) for a, v in zip(arrays, values)]


def _within(builder: Builder, array: Var, position: Sequence[Atom]) -> Atom:
    tests = [builder.apply(LE, ZERO, p) for p in position]
    tests += [builder.apply(LT, p, size) for p, size in zip(position, array.shape)]
    return reduce(lambda a, b: builder.apply(AND, a, b), tests) if tests else TRUE


def _when(
    builder: Builder, condition: Atom, change: Callable[[], Sequence[Atom]], old: Sequence[Var]
) -> tuple[Var, ...]:
    return builder.branch(condition, builder.body((), change), ir.Body((), (), tuple(old)))
