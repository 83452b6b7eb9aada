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
from arrc.codegen.cpu.target import target
from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import weight
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD, DIV, EQ, MAX, MIN, MUL, SELECT, SUB
from arrc.ir.traverse import Substitution, bodies_of, free_vars, map_parts, walk
from arrc.ir.types import BOOL, I64, ONE, ZERO, Atom, Const, Var


@dataclass(frozen=True, slots=True)
class Rows:
    """The axis that a gang loops over, `height` rows at a time, in `groups` rounds."""

    axis: int
    height: int
    first: Var
    last: Var
    groups: Var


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
        statements = [_over_rows(statement, statements, point[row_axis], rows)]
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

    def parts_of(count: Atom, length: int) -> Atom:
        rounded = builder.apply(ADD, count, Const(I64, length - 1))
        return builder.apply(DIV, rounded, Const(I64, length))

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
        return builder.loop((), strip, parts_of(builder.apply(MAX, counts[-1], ONE), length))

    def strip(number: Var) -> Sequence[Atom]:
        assert nest.strip is not None
        offset = builder.apply(MUL, number, Const(I64, length))
        left = builder.apply(SUB, counts[-1], offset)
        copy.replacements[nest.strip.start] = position(-1, offset)
        copy.replacements[nest.strip.count] = builder.apply(MIN, left, Const(I64, length))
        copy.replacements[nest.strip.opens] = builder.apply(EQ, number, ZERO)
        return lanes()

    def lanes() -> Sequence[Atom]:
        point = copy.body(inner.body)
        body = builder.body([Var(I64)], lambda k: builder.inline(point, [position(nest.axis, k)]))
        return builder.add((), replace(inner, space=(counts[nest.axis],), body=body))

    if rows := nest.rows:
        start, stop = box[rows.axis]
        copy.replacements[rows.first] = start
        copy.replacements[rows.last] = builder.apply(SUB, stop, ONE)
        copy.replacements[rows.groups] = parts_of(counts[rows.axis], rows.height)
    cover(list(nest.other))
    return ir.Tile(ir.Body(tuple(params), tuple(builder.statements), ()), tuple(granules))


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


def jam_height(op: ir.Parallel) -> int:
    """How many rows' totals fit the registers, two each; 0 if the rows cannot be run in step."""
    statements, kind = list(walk(op.body)), ir.Reduce if carries(op) else ir.Map
    totals = [len(s.results) for s in statements if isinstance(s.op, (ir.Loop, ir.Parallel))]
    totals += [len(op.body.results)] if carries(op) else []
    if (
        not any(totals)
        or not all(isinstance(output, kind) for output in op.outputs)
        or any(_writes(statement.op) for statement in statements)
        or sum(map(weight, bodies_of(op))) > tuning.HEAVIEST_JAMMED
    ):
        return 0
    return max(
        1,
        min(
            tuning.TALLEST_JAM, (target().registers - tuning.OPERAND_REGISTERS) // (2 * max(totals))
        ),
    )


def _writes(op: ir.Op) -> bool:
    if isinstance(op, ir.Parallel):
        return any(output.into for output in op.outputs)
    return isinstance(op, (ir.Update, ir.Alloc))


def _over_rows(
    like: ir.Statement, statements: list[ir.Statement], index: Var, rows: Rows
) -> ir.Statement:
    """Rows past the last repeat it. They read before any writes, so they write the same again."""
    builder, group = Builder(like.span), Var(I64)
    top = builder.apply(ADD, rows.first, builder.apply(MUL, group, Const(I64, rows.height)))
    positions = (builder.apply(ADD, top, Const(I64, k)) for k in range(rows.height))
    copies = [
        Substitution({index: builder.apply(MIN, p, rows.last)}, renaming=True) for p in positions
    ]
    _jam(builder, statements, copies, {index})
    body = ir.Body((group,), tuple(builder.statements), ())
    return ir.Statement((), ir.Parallel((rows.groups,), body, ()), like.span)


def _jam(
    builder: Builder,
    statements: Sequence[ir.Statement],
    copies: list[Substitution],
    differing: set[Var],
) -> None:
    """Emits the statements for all copies in step: once if they agree, and their loops as one."""

    def jammed(body: ir.Body, params: tuple[Var, ...]) -> ir.Body:
        with builder.nested() as inner:
            _jam(builder, body.statements, copies, differing)
        return ir.Body(
            params, tuple(inner), tuple(r for c in copies for r in c.atoms(body.results))
        )

    for statement in statements:
        if differing.isdisjoint(free_vars(statement)):
            builder.statements.append(statement)
            continue
        differing.update(statement.results)
        op, builder.span = statement.op, statement.span
        if isinstance(op, ir.Parallel) and differing.isdisjoint(op.space):
            outputs = tuple(map_parts(o, c.atom, c.body) for c in copies for o in op.outputs)
            op = replace(op, body=jammed(op.body, op.body.params), outputs=outputs)
        elif isinstance(op, ir.Loop) and op.count is not None and op.count not in differing:
            differing.update(op.state)
            state = (var for copy in copies for var in copy.binders(op.state))
            initial = tuple(atom for copy in copies for atom in copy.atoms(op.initial))
            op = replace(op, initial=initial, body=jammed(op.body, (op.counter, *state)))
        else:
            builder.statements += [copy.statement(statement) for copy in copies]
            continue
        builder.add([result for copy in copies for result in copy.binders(statement.results)], op)
