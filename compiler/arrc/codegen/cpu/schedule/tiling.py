"""Loop tiling: interchange, strip mining, unroll-and-jam and packing.

A matrix product, with any operator, goes through all of them, as in Goto and van de Geijn's GEMM:

    for i, j:                       for j, in lanes:              # interchange
      for k:                  ->      panel = b[:, j]             # packing
        c += a[i,k] * b[k,j]          for i, six at a time:       # unroll-and-jam
                                        for k: c[0..5] += a[i + 0..5, k] * panel[k]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.uniformity import Uniformity
from arrc.codegen.cpu.target import target
from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import weight
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD, LT, MIN, MUL, SELECT, SUB
from arrc.ir.traverse import Substitution, bodies_of, free_vars, map_parts, parts, walk
from arrc.ir.types import BOOL, I64, ONE, ZERO, Atom, Const, Scalar, Var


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
    """A part of the last axis. Reductions start anew if it `opens` the chunk, and else go on."""

    start: Var
    count: Var
    opens: Var


@dataclass(frozen=True, slots=True)
class Nest:
    """An operation as `statement`, which has only the axis `axis` and writes the results itself.

    Whoever runs it binds `rows`, `strip`, and the indices of the `other` axes.
    """

    statement: ir.Statement
    axis: int
    other: dict[int, Var]
    rows: Rows | None
    strip: Strip | None


def carries(op: ir.Parallel) -> bool:
    return any(isinstance(output, (ir.Reduce, ir.Scan)) for output in op.outputs)


def interchange(statement: ir.Statement, axis: int, row_axis: int | None, height: int) -> Nest:
    op = statement.op
    assert isinstance(op, ir.Parallel)
    builder = Builder(statement.span)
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


def joinable_axes(op: ir.Parallel, strided: set[Var]) -> int:
    """How many of the last axes are as good as one, since they only ever index along memory."""

    def follows_memory(array: Var, subscripts: Sequence[ir.Subscript], count: int) -> bool:
        last = (tuple(subscripts[len(array.shape) - count :]), array.shape[-count:])
        return array not in strided and last == (op.body.params[-count:], op.space[-count:])

    def joins(count: int) -> bool:
        indices = set(op.body.params[-count:])
        uses: list[object] = [*op.body.results]
        for inner in (statement.op for statement in walk(op.body)):
            if isinstance(inner, ir.Index) and follows_memory(inner.array, inner.subscripts, count):
                inner = ir.Index(inner.array, inner.subscripts[:-count])
            uses += parts(inner) + [r for body in bodies_of(inner) for r in body.results]
        maps = (output.into[0] for output in op.outputs if isinstance(output, ir.Map))
        return indices.isdisjoint(uses) and all(
            follows_memory(a, op.body.params, count) for a in maps
        )

    counts = () if carries(op) else range(len(op.space), 1, -1)
    return next(filter(joins, counts), 1)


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


def pack(statement: ir.Statement, uniformity: Uniformity) -> ir.Statement:
    """Partials, once for each gang, what its lanes would load over and over in its loops."""
    op = statement.op
    assert isinstance(op, ir.Parallel)
    packer = _Packer(statement, op.body, uniformity)
    body = packer.block(op.body, [])
    if not packer.builder.statements:
        return statement
    body = ir.Body(body.params, (*packer.builder.statements, *body.statements), body.results)
    return ir.Statement(statement.results, replace(op, body=body), statement.span)


class _Packer:
    """It moves only loads that are sure to be reached once each loop around them has a round."""

    def __init__(self, statement: ir.Statement, body: ir.Body, uniformity: Uniformity) -> None:
        self.builder, self.uniformity = Builder(statement.span), uniformity
        self.outer = {*free_vars(body), *body.params}
        self.definitions: dict[Var, tuple[int, ir.Statement]] = {}
        self.asserted = False

    def block(self, body: ir.Body, loops: list[tuple[Var, Atom]]) -> ir.Body:
        statements = tuple(self._statement(statement, loops) for statement in body.statements)
        return ir.Body(body.params, statements, body.results)

    def _statement(self, statement: ir.Statement, loops: list[tuple[Var, Atom]]) -> ir.Statement:
        op = statement.op
        if isinstance(op, (ir.Apply, ir.Same, ir.Index, ir.Transpose, ir.Reshape)):
            self.definitions[statement.results[0]] = (len(self.definitions), statement)
        match op:
            case ir.Assert():
                self.asserted = True
            case ir.Index() if loops and isinstance(statement.results[0].type, Scalar):
                if self.uniformity.accesses[statement] and not self.asserted:
                    op = self._packed(statement, loops) or op
            case ir.Parallel() if all(map(self._is_outer, op.space)):
                op = replace(op, body=self.block(op.body, [*loops, *zip(op.body.params, op.space)]))
            case ir.Loop() if op.count is not None and self._is_outer(op.count):
                op = replace(op, body=self.block(op.body, [*loops, (op.counter, op.count)]))
        return (
            statement if op is statement.op else ir.Statement(statement.results, op, statement.span)
        )

    def _is_outer(self, size: Atom) -> bool:
        return isinstance(size, Const) or (size in self.outer and not self.uniformity.varies(size))

    def _packed(self, load: ir.Statement, loops: list[tuple[Var, Atom]]) -> ir.Index | None:
        needed, inputs, todo = {}, set[Var](), [load.results[0]]
        while todo:
            var = todo.pop()
            if var not in self.definitions:
                inputs.add(var)
            elif (definition := self.definitions[var])[0] not in needed:
                needed[definition[0]] = definition[1]
                todo += free_vars(definition[1])
        along = [(counter, size) for counter, size in loops if counter in inputs]
        if len(along) > min(1, len(loops) - 1) or inputs - self.outer - {c for c, _ in along}:
            return None
        counter, size = along[0] if along else (Var(I64), ONE)
        if counter.type is not I64:
            return None
        builder, count, element = self.builder, size, load.results[0].scalar
        for _, rounds in loops:
            count = builder.apply(
                SELECT, builder.apply(LT, Const(rounds.scalar, 0), rounds), count, ZERO
            )
        memory = builder.emit(ir.Alloc((ir.Extent(element, (size,)),)))
        panel = builder.emit(ir.Place(memory, element, (size,)))
        recipe = ir.Body((counter,), tuple(needed[k] for k in sorted(needed)), load.results)
        body = builder.body([Var(I64)], lambda k: builder.inline(recipe, [k]))
        (filled,) = builder.add([Var(panel.type)], ir.Parallel((count,), body, (ir.Map((panel,)),)))
        return ir.Index(filled, (counter if along else ZERO,))
