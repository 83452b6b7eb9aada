"""Loop interchange: reductions, scans, scatters and histograms of rows work on elements instead.

    reduce (map2 (+)) zeros rows    ->    map (reduce (+) 0) (transpose rows)

Where an operator does not work element by element, the operation becomes a loop: of parallel rounds
(`rounds`), or of one row after another (`sequential`).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import repeat_cost
from arrc.ir.builder import Builder
from arrc.ir.prims import AND, LT
from arrc.ir.traverse import free_vars, parallel_statement, renamed
from arrc.ir.types import ZERO, Array, Atom, Const, Var
from arrc.passes.expand import expand, needed_for
from arrc.passes.kernels.arrays import Fills, indices
from arrc.passes.kernels.collapse import SINK_BUDGET, emit_joined, perfect_nest, run_once
from arrc.passes.kernels.rounds import Rounds
from arrc.passes.kernels.sequential import to_loop

Combining = ir.Reduce | ir.Scan | ir.Hist


def takes_rows(channel: ir.Channel) -> bool:
    collects = isinstance(channel.output, (ir.Map, ir.InPlace))
    return not collects and any(value.is_array for value in channel.values)


def without_rows(
    builder: Builder, statement: ir.Statement, fills: Fills, in_rounds: tuple[type, ...]
) -> None:
    """Emits each channel that takes rows as an operation of its own, after all the others.

    Outputs of the types `in_rounds` stay parallel whatever their operator.
    """
    op = statement.op
    assert isinstance(op, ir.Parallel)
    channels = [part for channel in op.channels(statement.results) for part in _by_shape(channel)]
    outputs = {c: on_scalars(c.output, fills) for c in channels if takes_rows(c)}
    stubborn = (channel.output for channel, output in outputs.items() if output is None)
    if op.sequential or not all(isinstance(output, in_rounds) for output in stubborn):
        to_loop(builder, statement, op)
        return
    remaining = [channel for channel in channels if channel not in outputs]

    def store(channel: ir.Channel) -> list[Var]:
        stored = _stored(op, channel)
        remaining.extend(stored)
        return [each.results[0] for each in stored]

    with builder.nested() as afterwards:
        for channel, output in outputs.items():
            if output is None:
                assert isinstance(channel.output, (ir.Reduce, ir.Scan))
                Rounds(builder, channel.output, fills).emit(store(channel), channel.results)
                continue
            point = _pointwise(builder, op, op.body.statements, channel.values, fills)
            if point is None:
                cheap, scalars = _with_scalars_stored(op, channel.values)
                point = _pointwise(builder, op, cheap, channel.values, fills) if scalars else None
                remaining += scalars if point else []
            if point or isinstance(output, Combining):
                point = point or _reader(builder, store(channel))
                _interchange(builder, op.space, point, output, channel.results, fills)
            else:
                remaining.append(channel)
    if remaining:
        values = [value for channel in remaining for value in channel.values]
        body = needed_for(op.body.params, op.body.statements, values)
        emit_joined(builder, parallel_statement(statement, body.statements, remaining), fills)
    builder.statements += afterwards


def _by_shape(channel: ir.Channel) -> list[ir.Channel]:
    """Splits an operator on tuples into one for each shape, if those are independent."""
    output = channel.output
    if not isinstance(output, Combining):
        return [channel]
    groups: dict[tuple[Atom, ...], list[int]] = {}
    for k, neutral in enumerate(output.neutral):
        groups.setdefault(neutral.shape, []).append(k)
    if len(groups) < 2:
        return [channel]
    pieces = [_components(channel, output, group) for group in groups.values()]
    return [channel] if None in pieces else [piece for piece in pieces if piece]


def _components(channel: ir.Channel, output: Combining, group: list[int]) -> ir.Channel | None:
    operator, width = output.operator, len(output.neutral)
    params = [operator.params[side + k] for side in (0, width) for k in group]
    part = needed_for(params, operator.statements, [operator.results[k] for k in group])
    if not free_vars(part).isdisjoint(operator.params):
        return None
    neutral = tuple(output.neutral[k] for k in group)
    into = tuple(output.into[k] for k in group if output.into)
    positions, operands = channel.values[:-width], channel.values[-width:]
    return ir.Channel(
        replace(output, operator=renamed(part), neutral=neutral, into=into),
        (*positions, *(operands[k] for k in group)),
        tuple(channel.results[k] for k in group),
    )


def on_scalars(output: ir.Output, fills: Fills) -> ir.Output | None:
    """The output with the operator that its own applies to each position of its rows."""
    if not isinstance(output, Combining):
        return output
    rows = output.operator.params
    nest = perfect_nest(output.operator, fills)
    point = nest.pointwise() if nest else None
    if not (nest and point and all(row.is_array for row in rows)):
        return None
    position, scalars = point.params[len(rows) :], {row: Var(row.scalar) for row in rows}

    def read(builder: Builder, statement: ir.Statement) -> None:
        match statement.op:
            case ir.Index(row, subscripts) if row in scalars and subscripts == position:
                builder.add(statement.results, ir.Same(scalars[row]))
            case _:
                builder.statements.append(statement)

    if any(len(row.shape) != len(position) for row in rows):
        return None
    statements = [*nest.invariant, *expand(point, read).statements]
    operator = needed_for(list(scalars.values()), statements, point.results)
    elementwise = free_vars(operator).isdisjoint(point.params)
    return replace(output, operator=operator) if elementwise else None


def _pointwise(
    builder: Builder,
    op: ir.Parallel,
    statements: Sequence[ir.Statement],
    values: Sequence[Atom],
    fills: Fills,
) -> ir.Body | None:
    """The part of the body that gives `values`, for one element of each row, if it allows that."""
    nest = perfect_nest(renamed(needed_for(op.body.params, statements, values)), fills)
    point = nest.pointwise() if nest else None
    if nest and point:
        run_once(builder, nest.invariant, op.space)
    return point


def _with_scalars_stored(
    op: ir.Parallel, values: Sequence[Atom]
) -> tuple[list[ir.Statement], list[ir.Channel]]:
    """Statements for `values` that read the costly scalars, and the channels that store those.

    The checks stay behind, with the channels.
    """
    costly: set[Var] = set()
    statements, arrays = [], {}
    for statement in op.body.statements:
        if repeat_cost([statement]) > SINK_BUDGET or not costly.isdisjoint(free_vars(statement)):
            costly.update(statement.results)
        if any(result.is_array or result not in costly for result in statement.results):
            statements.append(statement)
            continue
        for scalar in statement.results:
            arrays[scalar] = array = Var(Array(scalar.scalar, op.space), scalar.name)
            statements.append(
                ir.Statement((scalar,), ir.Index(array, op.body.params), statement.span)
            )
    read = free_vars(needed_for((), statements, values))
    return statements, [ir.Channel(ir.Map(), (s,), (a,)) for s, a in arrays.items() if a in read]


def _stored(op: ir.Parallel, channel: ir.Channel) -> list[ir.Channel]:
    """Channels that collect the values that an operator would take."""
    assert isinstance(channel.output, Combining)
    rows = [z.shape for z in channel.output.neutral]
    rows[:0] = [()] * (len(channel.values) - len(rows))
    return [
        ir.Channel(ir.Map(), (value,), (Var(Array(value.scalar, (*op.space, *row))),))
        for value, row in zip(channel.values, rows)
    ]


def _reader(builder: Builder, arrays: Sequence[Var]) -> ir.Body:
    return builder.body(
        indices(arrays[-1].shape),
        lambda *index: [builder.index(array, *index[: len(array.shape)]) for array in arrays],
    )


def _interchange(
    builder: Builder,
    space: tuple[Atom, ...],
    point: ir.Body,
    output: ir.Output,
    results: tuple[Var, ...],
    fills: Fills,
) -> None:
    """`point` takes a point of `space` and a position in a row, and gives scalars."""
    position = point.params[len(space) :]
    row = results[0].shape[-len(position) :]
    if isinstance(output, (ir.Reduce, ir.Scan)):
        _by_columns(builder, space, point, output, results, fills)
        return
    assert isinstance(output, (ir.Scatter, ir.Hist))
    values, output = with_positions(point.results, output, position, output.rank)
    if isinstance(output, ir.Hist):
        neutral = (fills.scalar(z) or _first_element(builder, z) for z in output.neutral)
        output = replace(output, neutral=tuple(neutral))
    body = ir.Body(point.params, point.statements, values)
    builder.add(results, ir.Parallel(space + row, body, (output,)))


def with_positions(
    values: tuple[Atom, ...], output: ir.Scatter | ir.Hist, positions: Sequence[Atom], at: int
) -> tuple[tuple[Atom, ...], ir.Scatter | ir.Hist]:
    """Gives each write further positions, after the first `at` of its own."""
    width = output.rank + len(output.into)
    writes = (values[start : start + width] for start in range(0, len(values), width))
    widened = tuple(atom for write in writes for atom in (*write[:at], *positions, *write[at:]))
    return widened, replace(output, rank=output.rank + len(positions))


def _by_columns(
    builder: Builder,
    space: tuple[Atom, ...],
    point: ir.Body,
    output: ir.Reduce | ir.Scan,
    results: tuple[Var, ...],
    fills: Fills,
) -> None:
    row = output.neutral[0].shape

    def column(*position: Var) -> Sequence[Var]:
        neutral = tuple(fills.element(builder, z, position) for z in output.neutral)
        body = ir.Body(point.params[:1], point.statements, point.results)
        return builder.parallel(space, body, [replace(output, neutral=neutral)])

    body = builder.body(point.params[1:], column)
    columns = builder.parallel(row, body, [ir.Map()] * len(results))
    emit_joined(builder, builder.statements.pop(), fills)
    scanned, order = isinstance(output, ir.Scan), (len(row), *range(len(row)))
    for result, array in zip(results, columns):
        array.name = result.name
        builder.add([result], ir.Transpose(array, order) if scanned else ir.Same(array))


def _first_element(builder: Builder, row: Atom) -> Atom:
    """All elements of an elementwise operator's neutral row are equal."""
    filled = reduce(
        lambda a, b: builder.apply(AND, a, b), [builder.apply(LT, ZERO, n) for n in row.shape]
    )
    first = builder.body((), lambda: [builder.index(row, *(ZERO for _ in row.shape))])
    return builder.branch(filled, first, ir.Body((), (), (Const(row.scalar, 0),)))[0]
