"""Batching: a map is split around a Fourier transform (loop fission), so one call does every row.

parallel (i < n)                      xs = parallel (i < n) map f rows[i]
  z = call fft (f rows[i])     ->     zs = call numpy.fft (n, xs)
  map g z                             parallel (i < n) map g zs[i]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import is_total, prints
from arrc.ir.builder import Builder, binds
from arrc.ir.traverse import bodies_of, free_vars, renamed, walk
from arrc.ir.types import Var
from arrc.passes.expand import needed_for
from arrc.passes.foreign.stubs import batched_stub, stacked

# These work along the last axis of an array of any rank.
BATCHED = ("fft", "ifft", "rfft", "irfft")


class _Irregular(Exception):
    """A transform's size differs between the points."""


def batched(statement: ir.Statement) -> list[ir.Statement]:
    """What replaces a parallel statement, if that leaves no transform inside an operation."""
    builder = Builder()
    try:
        _emit_split(builder, statement)
    except _Irregular:
        return []
    inside = (s for each in builder.statements for b in bodies_of(each.op) for s in walk(b))
    is_split = any(_is_transform(each.op) for each in builder.statements)
    return builder.statements if is_split and not any(_is_transform(s.op) for s in inside) else []


def _is_transform(op: ir.Op) -> bool:
    routine = op.function.foreign if isinstance(op, ir.Call) else None
    return routine is not None and routine.name in BATCHED


def _emit_split(builder: Builder, statement: ir.Statement) -> None:
    """Emits a statement, split around each transform that every point of it calls."""
    op, builder.span = statement.op, statement.span
    if not isinstance(op, ir.Parallel) or not _can_split(op):
        builder.statements.append(statement)
        return
    inner = Builder()
    for each in op.body.statements:
        _emit_split(inner, each)
    rest = _after_hoisting(builder, inner.statements, op.body.params)
    local = binds(ir.Body(op.body.params, tuple(rest), ()))
    kept: list[ir.Statement] = []
    for each in rest:
        if isinstance(call := each.op, ir.Call) and _is_transform(call):
            sizes = [size for arg in call.args for size in arg.shape or [arg]]
            if not local.isdisjoint(sizes):
                raise _Irregular
            kept += _call_for_all(builder, op, kept, each, call)
        else:
            kept.append(each)
    body = needed_for(op.body.params, kept, op.body.results)
    builder.add(statement.results, replace(op, body=body))


def _can_split(op: ir.Parallel) -> bool:
    """What comes before a transform runs again after it, so it must leave no trace."""
    statements = list(walk(op.body))
    if len(op.space) != 1 or not any(_is_transform(statement.op) for statement in statements):
        return False
    writes = any(isinstance(output, ir.InPlace) for output in op.outputs)
    return not (writes or any(map(prints, statements)))


def _after_hoisting(
    builder: Builder, statements: Sequence[ir.Statement], point: Sequence[Var]
) -> list[ir.Statement]:
    """Emits the arithmetic that is the same at every point, as sizes are. Gives the rest."""
    local, rest = set(point), []
    for statement in statements:
        is_arithmetic = isinstance(statement.op, ir.Apply) and is_total(statement.op)
        if is_arithmetic and local.isdisjoint(free_vars(statement)):
            builder.statements.append(statement)
        else:
            local.update(statement.results)
            rest.append(statement)
    return rest


def _call_for_all(
    builder: Builder,
    op: ir.Parallel,
    before: Sequence[ir.Statement],
    statement: ir.Statement,
    call: ir.Call,
) -> list[ir.Statement]:
    """Emits the call for all points, and gives what reads one's result, which may be consumed."""
    (count,), (row,), (result,) = op.space, [a for a in call.args if a.is_array], statement.results
    body = renamed(needed_for(op.body.params, before, [row]))
    (rows,) = builder.add([stacked(row, count)], ir.Parallel(op.space, body, (ir.Map(),)))
    args = (count, *(rows if arg is row else arg for arg in call.args))
    (results,) = builder.add([stacked(result, count)], ir.Call(batched_stub(call.function), args))
    reading = Builder(statement.span)
    reading.add([result], ir.Copy(reading.index(results, *op.body.params)))
    return reading.statements
