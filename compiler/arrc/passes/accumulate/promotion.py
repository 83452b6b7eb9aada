"""Scalar promotion: an update leaves a loop or a parallel operation that keeps its position.

    parallel (j < m)                       t = parallel (j < m) reduce (+) f j
      a[k] += f j                   ->     a[k] += t

Inner loops go first, so an update rises as far as it can.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from arrc.ir import nodes as ir
from arrc.ir.accumulators import either, neutral_of, reduction, within
from arrc.ir.analysis.storage import Storage
from arrc.ir.builder import Builder, FoldingBuilder
from arrc.ir.prims import Prim
from arrc.ir.traverse import bodies_of, free_vars, parts, walk
from arrc.ir.types import Atom, Const, Var
from arrc.passes.accumulate.sites import positions_of, without_update
from arrc.passes.remarks import remark


@dataclass(frozen=True, slots=True)
class _Taken:
    """An update that has been taken out of a body: that of the statement's `result`."""

    result: Var
    positions: tuple[Atom, ...]
    combine: Prim
    value: Atom


def promote(builder: Builder, statement: ir.Statement) -> None:
    op, b = statement.op, FoldingBuilder(statement.span)
    taken: list[_Taken] = []
    if isinstance(op, (ir.Loop, ir.Parallel)) and any(map(_combines, walk(op.body))):
        storage = Storage(op.body)
        body, taken = _take(op.body, storage, _targets(statement, op, storage), free_vars(op.body))
    if not taken:
        builder.statements.append(statement)
        return
    assert isinstance(op, (ir.Loop, ir.Parallel))
    remark("scalar promotion", statement.span)
    totals, values = [Var(each.value.type) for each in taken], [each.value for each in taken]
    if isinstance(op, ir.Parallel):
        outputs = (reduction(each.combine, each.value.scalar) for each in taken)
        body = ir.Body(body.params, body.statements, (*body.results, *values))
        op = replace(op, body=body, outputs=(*op.outputs, *outputs))
    else:
        state = [Var(total.type) for total in totals]
        with b.nested() as added:
            new = [b.apply(each.combine, old, each.value) for each, old in zip(taken, state)]
        body = ir.Body((*body.params, *state), (*body.statements, *added), (*body.results, *new))
        neutral = (neutral_of(each.combine, each.value.scalar) for each in taken)
        op = replace(op, initial=(*op.initial, *neutral), body=body)
    arrays = {each.result: Var(each.result.type) for each in taken}
    b.add([*(arrays.get(result, result) for result in statement.results), *totals], op)
    for each, total in zip(taken, totals):
        update = ir.Update(arrays[each.result], each.positions, total, each.combine)
        inside = within(b, each.result.shape, each.positions)
        (arrays[each.result],) = either(b, inside, lambda: [b.emit(update)], [update.array])  # noqa: B023
    for result, array in arrays.items():
        b.add([result], ir.Same(array))
    builder.statements += b.statements


def _combines(statement: ir.Statement) -> bool:
    return isinstance(statement.op, ir.Update) and statement.op.combine is not None


def _targets(
    statement: ir.Statement, op: ir.Loop | ir.Parallel, storage: Storage
) -> dict[Var, Var]:
    """The statement's result for each array that its body does nothing with but accumulate."""
    if isinstance(op, ir.Parallel):
        channels = op.channels(statement.results)
        return {
            c.output.into[0]: c.results[0] for c in channels if isinstance(c.output, ir.InPlace)
        }
    ends = [storage.root(new) if new.is_array else None for new in op.body.results]
    targets = {
        param: result
        for param, result, end in zip(op.state, statement.results, ends)
        if end is param and ends.count(end) == 1
    }
    operators: dict[Var, set[Prim | None]] = {}
    for inner in walk(op.body):
        used = [part for part in parts(inner.op) if isinstance(part, Var) and part.is_array]
        for root in map(storage.root, used):
            if isinstance(inner.op, ir.Update) or not _hands_on(inner, root, storage):
                operators.setdefault(root, set()).add(getattr(inner.op, "combine", None))
        # A branch or a loop may also hand it on under a name that is not known to be its own.
        for body in bodies_of(inner.op) if isinstance(inner.op, (ir.If, ir.Loop)) else ():
            for value, result in zip(body.results, inner.results):
                if value.is_array and storage.root(value) is not storage.root(result):
                    targets.pop(storage.root(value), None)
    return {p: r for p, r in targets.items() if len(operators.get(p, ())) == 1}


def _hands_on(statement: ir.Statement, root: Var, storage: Storage) -> bool:
    """Whether a statement only passes the array at `root` to a result of its own."""
    is_compound = isinstance(statement.op, (ir.Loop, ir.Parallel))
    return is_compound and any(storage.root(r) is root for r in statement.results if r.is_array)


def _take(
    body: ir.Body, storage: Storage, targets: dict[Var, Var], outer: Collection[Var]
) -> tuple[ir.Body, list[_Taken]]:
    """The body without the updates at `outer` positions, also those in its branches."""
    b, taken = FoldingBuilder(), []
    for statement in body.statements:
        op, b.span = statement.op, statement.span
        if isinstance(op, ir.Update) and op.combine and storage.root(op.array) in targets:
            positions = positions_of(op)
            if all(isinstance(at, Const) or at in outer for at in positions):
                taken.append(
                    _Taken(targets[storage.root(op.array)], positions, op.combine, op.value)
                )
                without_update(b, statement, op)
                continue
        elif isinstance(op, ir.If):
            sides = [_take(side, storage, targets, outer) for side in (op.then, op.otherwise)]
            if inner := [each for _, own in sides for each in own]:
                new = [replace(each, value=Var(each.value.type)) for each in inner]
                results = [*statement.results, *(e.value for e in new if isinstance(e.value, Var))]
                b.add(results, ir.If(op.condition, *(_giving(*side, inner) for side in sides)))
                taken += new
                continue
        b.statements.append(statement)
    return ir.Body(body.params, tuple(b.statements), body.results), taken


def _giving(side: ir.Body, own: list[_Taken], wanted: list[_Taken]) -> ir.Body:
    values = (
        each.value
        if any(each is mine for mine in own)
        else neutral_of(each.combine, each.value.scalar)
        for each in wanted
    )
    return ir.Body((), side.statements, (*side.results, *values))
