"""Unroll-and-jam (register tiling): several rows run their inner loops as one, and share loads.

    for j:                              for j, six at a time:
      s = sum (x[k] * w[j, k])    ->      t[j + 0..5] = sums (x[k] * w[j + 0..5, k])
      y[j] = tanh s                     for j: y[j] = tanh t[j]

Six independent sums also hide the latency of addition. `nests` jams a perfect nest; `jam_inner`
does so inside a gang, and first splits the inner loop from the rest (loop fission), as shown.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.plan import carries, contains, parallel_of
from arrc.codegen.cpu.schedule.uniformity import Uniformity
from arrc.codegen.cpu.target import target
from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import data_steps, weight
from arrc.ir.analysis.effects import has_effects
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD, DIV, MIN, MUL, SUB
from arrc.ir.traverse import (
    Substitution,
    bodies_of,
    free_vars,
    map_bodies,
    map_parts,
    renamed,
    walk,
)
from arrc.ir.types import I64, ONE, Atom, Const, Var
from arrc.passes.remarks import remark


@dataclass(frozen=True, slots=True)
class Rows:
    """The axis that a gang loops over, `height` rows at a time, in `groups` rounds."""

    axis: int
    height: int
    first: Var
    last: Atom
    groups: Atom


def parts_of(builder: Builder, count: Atom, length: int) -> Atom:
    """The number of parts of `length` that cover `count`."""
    return builder.apply(DIV, builder.apply(ADD, count, Const(I64, length - 1)), Const(I64, length))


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
    is_flat = carries(op) and len(totals) == 1
    return _height(max(totals), op.body if is_flat else None)


def _height(totals: int, term: ir.Body | None) -> int:
    """A `term` of the totals that takes several steps needs more registers for its operands."""
    free = target().registers - tuning.OPERAND_REGISTERS * (
        2 if term and data_steps(term) > 1 else 1
    )
    return max(1, min(tuning.TALLEST_JAM, free // (2 * totals)))


def _inner_height(reduction: ir.Statement) -> int:
    """A term of several steps is bound by arithmetic, so sharing its loads would gain nothing."""
    term = parallel_of(reduction).body
    return 1 if data_steps(term) > 1 else _height(len(reduction.results), term)


def _writes(op: ir.Op) -> bool:
    if isinstance(op, ir.Parallel):
        return any(output.into for output in op.outputs)
    return isinstance(op, (ir.Update, ir.Alloc))


def over_rows(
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


def jam_inner(body: ir.Body, uniformity: Uniformity) -> ir.Body:
    """Jams the reductions inside the maps that each lane of a gang runs for itself."""
    builder = Builder()
    for statement in body.statements:
        op, builder.span = statement.op, statement.span
        if isinstance(op, ir.Parallel) and uniformity.varies(*statement.results):
            op = _as_two_levels(op)
            if (inner := _jammable(op, uniformity)) and _inner_height(inner[-1]) > 1:
                remark("unroll-and-jam", statement.span)
                _in_strips(builder, statement, op, inner)
                continue
        builder.statements.append(map_bodies(statement, lambda b: jam_inner(b, uniformity)))
    return ir.Body(body.params, tuple(builder.statements), body.results)


def _as_two_levels(op: ir.Parallel) -> ir.Parallel:
    """A segmented reduction as a map of reductions."""
    if len(op.space) != 2 or not all(isinstance(output, ir.Reduce) for output in op.outputs):
        return op
    builder, row = Builder(), ir.Body(op.body.params[1:], op.body.statements, op.body.results)
    totals = builder.parallel(op.space[1:], row, [replace(o, into=()) for o in op.outputs])
    maps = tuple(ir.Map((array,)) for output in op.outputs for array in output.into)
    body = ir.Body(op.body.params[:1], tuple(builder.statements), totals)
    return ir.Parallel(op.space[:1], body, maps)


def _jammable(op: ir.Parallel, uniformity: Uniformity) -> list[ir.Statement]:
    """The first inner reduction, after the statements it needs, if all points share its length
    and one of its vector loads."""
    plain = (isinstance(o, ir.Map) or (isinstance(o, ir.Reduce) and not o.into) for o in op.outputs)
    if len(op.space) != 1 or not all(plain):
        return []
    if isinstance(size := op.space[0], Const) and size.value < tuning.TALLEST_JAM:
        return []
    before: list[ir.Statement] = []
    for statement in op.body.statements:
        inner = statement.op
        if isinstance(inner, ir.Parallel):
            break
        if not isinstance(inner, (ir.Apply, ir.Index, ir.Same)):
            return []
        before.append(statement)
    else:
        return []
    own = set(op.body.params)
    for each in before:
        if not own.isdisjoint(free_vars(each)):
            own.update(each.results)
    if (
        not (inner.outputs and own.isdisjoint(inner.space))
        or contains(inner.body, ir.Loop, ir.Parallel)
        or any(_writes(each.op) for each in walk(op.body))
        or has_effects(*bodies_of(inner))
        or sum(map(weight, bodies_of(inner))) > tuning.HEAVIEST_JAMMED
    ):
        return []
    needed, wanted = [statement], set(free_vars(statement))
    for each in reversed(before):
        if not wanted.isdisjoint(each.results):
            needed.insert(0, each)
            wanted.update(free_vars(each))
    shared = False
    for each in inner.body.statements:
        if not own.isdisjoint(free_vars(each)):
            own.update(each.results)
        elif isinstance(each.op, ir.Index) and uniformity.varies(*each.results):
            shared = True
    return needed if shared and op.body.params[0] in wanted else []


def _in_strips(
    builder: Builder, statement: ir.Statement, op: ir.Parallel, inner: list[ir.Statement]
) -> None:
    """For each strip of the axis: its jammed sums, which wait on the stack, and then the rest."""
    reduction, (index,), (size,) = inner[-1], op.body.params, op.space
    height = _inner_height(reduction)
    length = Const(I64, tuning.GROUPS_PER_STRIP * height)
    waiting = []
    for total in reduction.results:
        memory = builder.emit(ir.Alloc((ir.Extent(total.scalar, (length,)),)))
        waiting.append(builder.emit(ir.Place(memory, total.scalar, (length,))))
    reduces = [output for output in op.outputs if isinstance(output, ir.Reduce)]

    def strip(number: Var, *totals: Var) -> Sequence[Atom]:
        first = builder.emit(ir.Apply(MUL, (number, length), I64))
        count = builder.apply(MIN, builder.apply(SUB, size, first), length)
        last = builder.apply(SUB, builder.apply(ADD, first, count), ONE)
        rows = Rows(0, height, first, last, parts_of(builder, count, height))
        offset = Var(I64)
        place = ir.Statement((offset,), ir.Apply(SUB, (index, first), I64))
        stores = (
            ir.Statement((Var(array.type),), ir.Update(array, (offset,), total))
            for array, total in zip(waiting, reduction.results)
        )
        jammed = over_rows(statement, [*inner, place, *stores], index, rows)
        builder.statements += renamed(ir.Body((), (jammed,), ())).statements
        loads = [
            ir.Statement((total,), ir.Index(array, (offset,)))
            for array, total in zip(waiting, reduction.results)
        ]
        others = [[place, *loads] if each is reduction else [each] for each in op.body.statements]
        rest = ir.Body((index,), tuple(s for part in others for s in part), op.body.results)

        def point(k: Var) -> Sequence[Atom]:
            values, reduced = iter(builder.inline(rest, [at := builder.apply(ADD, first, k)])), []
            for output in op.outputs:
                taken = [next(values) for _ in range(output.takes)]
                if isinstance(output, ir.Map):
                    builder.emit(ir.Update(output.into[0], (at,), taken[0]))
                else:
                    reduced += taken
            return reduced

        # A gang runs a reduction as a plain loop, which may start from any value.
        so_far = iter(totals)
        outputs = [replace(r, neutral=tuple(next(so_far) for _ in r.neutral)) for r in reduces]
        return builder.parallel([count], builder.body([Var(I64)], point), outputs)

    neutrals = [neutral for output in reduces for neutral in output.neutral]
    totals = iter(builder.loop(neutrals, strip, parts_of(builder, size, length.value)))
    for channel in op.channels(statement.results):
        for k, result in enumerate(channel.results):
            builder.add(
                [result], ir.Same(channel.output.into[k] if result.is_array else next(totals))
            )
