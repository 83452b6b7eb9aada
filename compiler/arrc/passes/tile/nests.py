"""Loop tiling: interchange, strip mining and unroll-and-jam.

A matrix product, with any operator, is arranged as in Goto and van de Geijn's GEMM:

    for i, j:                       for each strip of k:          # strip mining
      for k:                  ->      for j, in lanes:            # interchange
        c += a[i,k] * b[k,j]            for i, six at a time:     # unroll-and-jam
                                          for k: c[0..5] += a[i + 0..5, k] * b[k, j]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.plan import carries, parallel_of
from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD, EQ, LE, MAX, MIN, MUL, QUOT, SELECT, SUB
from arrc.ir.traverse import Substitution
from arrc.ir.types import BOOL, I64, ONE, ZERO, Atom, Const, Var, as_var
from arrc.passes.tile.jam import Rows, over_rows, parts_of


@dataclass(frozen=True, slots=True)
class Strip:
    """A part of the last axis. Reductions start anew if it `opens` the box, and else go on."""

    start: Var
    count: Var
    opens: Var


@dataclass(frozen=True, slots=True)
class Nest:
    """An operation as `statement`, which has only the axis `axis` and writes the results itself.

    `as_tile` binds `rows`, `strip`, and the indices of the `other` axes.
    """

    statement: ir.Statement
    axis: int
    other: dict[int, Var]
    rows: Rows | None
    strip: Strip | None


def interchange(statement: ir.Statement, axis: int, row_axis: int | None, height: int) -> Nest:
    op, builder = parallel_of(statement), Builder(statement.span)
    strip = Strip(Var(I64), Var(I64), Var(BOOL)) if carries(op) else None
    point = [Var(I64) for _ in op.space[: -1 if strip else None]]
    if strip:
        _along_strip(builder, op, point, strip)
    else:
        values = builder.inline(op.body, point)
        for output, value in zip(op.outputs, values):
            if isinstance(output, ir.Map):
                builder.emit(ir.Update(output.into[0], tuple(point), value))
    statements, rows = builder.statements, None
    if row_axis is not None:
        rows = Rows(row_axis, height, Var(I64), Var(I64), Var(I64))
        statements = [over_rows(statement, statements, point[row_axis], rows)]
    body = ir.Body((point[axis],), tuple(statements), ())
    outer = ir.Statement((), ir.Parallel((op.space[axis],), body, ()), statement.span)
    other = {k: index for k, index in enumerate(point) if k not in (axis, row_axis)}
    return Nest(outer, axis, other, rows, strip)


def as_tile(nest: Nest, inner: ir.Parallel, granules: Sequence[int], length: int) -> ir.Tile:
    """The loops that run `inner`, the nest's operation, over a box, in strips of `length`."""
    builder = Builder(nest.statement.span)
    box: list[tuple[Atom, Atom]] = []
    params: list[Var] = []
    for _ in granules:
        params += (side := (Var(I64, "start"), Var(I64, "stop")))
        box.append(side)
    if isinstance(size := inner.space[0], Const) and size.value <= granules[nest.axis]:
        box[nest.axis] = (ZERO, size)  # It is never cut, and a known size narrows the gang.
    counts = [builder.apply(SUB, stop, start) for start, stop in box]
    copy = Substitution(renaming=True)
    step: Atom = Const(I64, length)
    skinny = (nest.rows.axis, nest.axis) if nest.rows and nest.strip else None
    if skinny:
        few = builder.apply(LE, counts[skinny[0]], Const(I64, tuning.FEW_ROWS))
        step = builder.apply(SELECT, few, Const(I64, tuning.FEW_ROWS_STRIP), step)

    def position(axis: int, offset: Atom) -> Atom:
        return builder.apply(ADD, box[axis][0], offset)

    def cover(axes: Sequence[int]) -> Sequence[Atom]:
        def at(offset: Var) -> Sequence[Atom]:
            copy.replacements[nest.other[axes[0]]] = position(axes[0], offset)
            return cover(axes[1:])

        if axes:
            return builder.loop((), at, counts[axes[0]])
        if not nest.strip:
            return lanes()
        # At least one round, since even an empty reduction has a result.
        last = builder.apply(SUB, builder.apply(MAX, counts[-1], ONE), ONE)
        return builder.loop((), strip, builder.apply(ADD, builder.apply(QUOT, last, step), ONE))

    def strip(number: Var) -> Sequence[Atom]:
        assert nest.strip is not None
        offset = builder.apply(MUL, number, step)
        left = builder.apply(SUB, counts[-1], offset)
        copy.replacements[nest.strip.start] = position(-1, offset)
        copy.replacements[nest.strip.count] = builder.apply(MIN, left, step)
        copy.replacements[nest.strip.opens] = builder.apply(EQ, number, ZERO)
        return lanes()

    def lanes() -> Sequence[Atom]:
        point = copy.body(inner.body)
        body = builder.body([Var(I64)], lambda k: builder.inline(point, [position(nest.axis, k)]))
        return builder.add((), replace(inner, space=(counts[nest.axis],), body=body))

    if rows := nest.rows:
        start, stop = box[rows.axis]
        copy.replacements[rows.first] = start
        copy.replacements[as_var(rows.last)] = builder.apply(SUB, stop, ONE)
        copy.replacements[as_var(rows.groups)] = parts_of(builder, counts[rows.axis], rows.height)
    cover(list(nest.other))
    return ir.Tile(ir.Body(tuple(params), tuple(builder.statements), ()), tuple(granules), skinny)


def _along_strip(builder: Builder, op: ir.Parallel, row: Sequence[Var], strip: Strip) -> None:
    def point(k: Var) -> Sequence[Atom]:
        return builder.inline(op.body, [*row, builder.apply(ADD, strip.start, k)])

    outputs = [_within_strip(builder, output, row, strip) for output in op.outputs]
    results = builder.parallel([strip.count], builder.body([Var(I64)], point), outputs)
    for channel in op.channels(results):
        if isinstance(output := channel.output, ir.Reduce):
            old = [
                builder.apply(SELECT, strip.opens, neutral, builder.index(array, *row))
                for neutral, array in zip(output.neutral, output.into)
            ]
            new = builder.inline(output.operator, [*old, *channel.results])
            for array, value in zip(output.into, new):
                builder.emit(ir.Update(array, tuple(row), value))


def _within_strip(
    builder: Builder, output: ir.Output, row: Sequence[Var], strip: Strip
) -> ir.Output:
    if isinstance(output, ir.Reduce):
        return replace(output, into=())
    if isinstance(output, ir.InPlace):
        return output
    arrays, part = output.into, ir.Slice(strip.start, strip.count, ONE)
    if isinstance(output, ir.Scan):
        # A gang runs it as a plain loop, which may start from any value.
        previous = (*row, builder.apply(SUB, strip.start, ONE))
        resumed = builder.body((), lambda: [builder.index(array, *previous) for array in arrays])
        first = builder.branch(strip.opens, ir.Body((), (), output.neutral), resumed)
        output = replace(output, neutral=first)
    return replace(output, into=tuple(builder.index(array, *row, part) for array in arrays))
