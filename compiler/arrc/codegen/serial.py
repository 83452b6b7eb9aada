"""A parallel operation as plain nested loops, as one thread runs it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import assert_never

from arrc.codegen.emitter import Emitter, conjunction
from arrc.codegen.llvm import Slot, Value
from arrc.ir import nodes as ir


def run_serially(emitter: Emitter, statement: ir.Statement, op: ir.Parallel) -> None:
    code = emitter.code
    channels = list(op.channels(statement.results))
    axes = range(len(op.space))
    with ExitStack() as loops:
        outer = [loops.enter_context(emitter.along(op, axis)) for axis in axes[:-1]]
        carried = [[code.slot(z) for z in start_values(emitter, c.output)] for c in channels]
        with ExitStack() as last:
            point = outer + [last.enter_context(emitter.along(op, axis)) for axis in axes[-1:]]
            emitter.bind(op.body.params, point)
            emitter.body(op.body)
            for channel, state in zip(channels, carried):
                accept(emitter, channel, point, state)
        for channel, state in zip(channels, carried):
            finish(emitter, channel, outer, [slot.get() for slot in state])
    emitter.bind_destinations(statement, op)


def start_values(emitter: Emitter, output: ir.Output) -> list[Value]:
    """What an output carries along the last axis, before the first point."""
    if isinstance(output, (ir.Reduce, ir.Scan)):
        return emitter.values(output.neutral)
    return [emitter.code.word(0)] if isinstance(output, ir.Filter) else []


def finish(
    emitter: Emitter, channel: ir.Channel, outer: Sequence[Value], totals: Sequence[Value]
) -> None:
    """Delivers what a reduction or a filter has carried to the end of the last axis."""
    if isinstance(channel.output, ir.Filter):
        emitter.bind(channel.results[:1], totals)
    elif isinstance(channel.output, ir.Reduce) and channel.output.into:
        put(emitter, channel.output, outer, totals)
    elif isinstance(channel.output, ir.Reduce):
        emitter.bind(channel.results, totals)


def put(
    emitter: Emitter, output: ir.Output, point: Sequence[Value], values: Sequence[Value]
) -> None:
    for array, value in zip(output.into, values, strict=True):
        element = emitter.view(array).at(emitter.code, *point)
        emitter.scalars.store(value, array.scalar, element.data)


@contextmanager
def if_inside(emitter: Emitter, output: ir.Output, point: Sequence[Value]) -> Iterator[None]:
    shape = emitter.view(output.into[0]).shape
    inside = [position.below(size) for position, size in zip(point, shape)]
    with emitter.code.when(conjunction(inside or [emitter.code.constant("i1", 1)])):
        yield


def scatter(emitter: Emitter, output: ir.Scatter, values: Sequence[Value]) -> None:
    for start in range(0, len(values), output.rank + 1):
        *point, value = values[start : start + output.rank + 1]
        with if_inside(emitter, output, point):
            put(emitter, output, point, [value])


def accept(
    emitter: Emitter, channel: ir.Channel, point: Sequence[Value], state: Sequence[Slot]
) -> None:
    code, output = emitter.code, channel.output
    if isinstance(output, ir.InPlace):
        return
    values = emitter.values(channel.values)
    match output:
        case ir.Map():
            put(emitter, output, point, values)
        case ir.Reduce() | ir.Scan():
            combined = emitter.apply(output.operator, [*(slot.get() for slot in state), *values])
            for slot, value in zip(state, combined):
                slot.set(value)
            if isinstance(output, ir.Scan):
                put(emitter, output, point, combined)
        case ir.Filter():
            with code.when(values[0]):
                kept = state[0].get()
                put(emitter, output, [kept], values[1:])
                state[0].set(kept + 1)
        case ir.Scatter():
            scatter(emitter, output, values)
        case ir.Hist():
            bin, operands = values[: output.rank], values[output.rank :]
            with if_inside(emitter, output, bin):
                cells = [emitter.view(array).at(code, *bin) for array in output.into]
                old = [emitter.scalars.load(cell.element, cell.data) for cell in cells]
                put(emitter, output, bin, emitter.apply(output.operator, [*old, *operands]))
        case _:
            assert_never(output)
