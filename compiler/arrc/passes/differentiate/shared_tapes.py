"""Keeps a loop's array in its tape, so that each iteration writes it once instead of twice.

    loop (u, tape) for t < n do            tape[0] = u
      tape[t] = u                   ->     loop tape for t < n do
      (step u, tape)                         tape[t + 1] = step tape[t]

This runs after dead code has gone, since a tape that holds the state can no longer be dropped.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.builder import FoldingBuilder
from arrc.ir.prims import MAX
from arrc.ir.traverse import free_vars, map_bodies
from arrc.ir.types import I64, ONE, ZERO, Var, as_var
from arrc.passes.differentiate.builder import bind
from arrc.passes.expand import with_statements


def share_tapes(body: ir.Body) -> ir.Body:
    b, blanks = FoldingBuilder(), set[Var]()
    for statement in body.statements:
        statement, b.span = map_bodies(statement, share_tapes), statement.span
        if isinstance(statement.op, ir.Blank):
            blanks.update(statement.results)
        after: list[ir.Statement] = []
        while write := _recording(statement.op, blanks):
            statement = _shared(b, statement, write, after)
        b.statements += [statement, *after]
    return with_statements(body, b.statements)


def _recording(op: ir.Op, blanks: set[Var]) -> ir.Statement | None:
    """The statement that writes an array of the loop's state to a tape, which nothing else uses."""
    if not (isinstance(op, ir.Loop) and op.count and op.count.type is I64):
        return None
    for write in op.body.statements:
        match write.op:
            case ir.Update(tape, (op.counter,), Var(is_array=True) as value, None):
                k = op.state.index(tape) if tape in op.state and value in op.state else None
                if k is None or op.initial[k] not in blanks or tape.shape[1:] != value.shape:
                    continue
                others = tuple(s for s in op.body.statements if s is not write)
                rest = ir.Body((), others, op.body.results[:k] + op.body.results[k + 1 :])
                is_private = free_vars(rest).isdisjoint([tape, *write.results])
                if is_private and op.body.results[k] in write.results:
                    return write
    return None


def _shared(
    b: FoldingBuilder, statement: ir.Statement, write: ir.Statement, after: list[ir.Statement]
) -> ir.Statement:
    """The loop with one array in the place of two. `after` gets what binds their results."""
    op, update = statement.op, write.op
    assert isinstance(op, ir.Loop) and op.count and isinstance(update, ir.Update)
    array = as_var(update.value)
    t, k = op.state.index(update.array), op.state.index(array)
    rows, last = update.array.shape[0], b.apply(MAX, op.count, ZERO)
    blank = b.emit(ir.Blank(array.scalar, (b.plus(rows, ONE), *array.shape)), "tape")
    first, tape, whole = (
        b.emit(ir.Update(blank, (ZERO,), op.initial[k])),
        Var(blank.type),
        Var(blank.type),
    )
    with b.nested() as statements:
        b.add([array], ir.Index(tape, (op.counter,)))
        b.statements += [s for s in op.body.statements if s is not write]
        following = b.emit(ir.Update(tape, (b.plus(op.counter, ONE),), op.body.results[k]))
    with b.nested() as results:
        parts = b.index(whole, ir.Slice(ZERO, rows, ONE)), b.emit(ir.Copy(b.index(whole, last)))
        bind(b, (statement.results[t], statement.results[k]), parts)
    after += results
    kept = [j for j in range(len(op.state)) if j not in (t, k)]
    params = (op.counter, *(op.state[j] for j in kept), tape)
    body = ir.Body(params, tuple(statements), (*(op.body.results[j] for j in kept), following))
    loop = ir.Loop(op.count, None, (*(op.initial[j] for j in kept), first), body)
    return ir.Statement((*(statement.results[j] for j in kept), whole), loop, statement.span)
