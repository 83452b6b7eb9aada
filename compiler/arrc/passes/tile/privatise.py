"""Array privatisation: a row that a lane's loops work on in place moves to a private array.

    simd (i < n)                          simd (i < n)
      row = result[i]               ->      row = alloc
      loop ... row with [k] = ...           loop ... row with [k] = ...
                                            result[i] = row

The lanes interleave their private arrays, so each access is one vector, not a gather or scatter.
"""

from __future__ import annotations

from dataclasses import replace

from arrc.codegen.cpu.schedule.plan import parallel_of
from arrc.codegen.cpu.schedule.uniformity import Uniformity
from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.traverse import free_vars
from arrc.ir.types import I64, Var


def privatise(gang: ir.Statement, uniformity: Uniformity) -> ir.Statement:
    """The same statement, if it has no such row."""
    op = parallel_of(gang)
    statements = op.body.statements
    loops = (statement.op for statement in statements if isinstance(statement.op, ir.Loop))
    looped = {uniformity.origin(value) for loop in loops for value in loop.initial}
    written = {output.into[0] for output in op.outputs if isinstance(output, ir.InPlace)}
    builder, moved = Builder(), []

    def users(array: Var) -> list[ir.Statement]:
        return [statement for statement in statements if array in free_vars(statement)]

    for statement in statements:
        match statement.op, statement.results:
            case ir.Index(array, op.body.params) as place, (row,) if (
                array in written and row in looped and users(array) == [statement]
            ):
                builder.span = statement.span
                memory = builder.emit(ir.Alloc((ir.Extent(row.scalar, row.shape),)))
                builder.add([row], ir.Place(memory, row.scalar, row.shape))
                moved.append((row, builder.emit(place)))
                if not _overwrites(users(row)[0].op, row):
                    _copy(builder, moved[-1][1], row)
            case _:
                builder.statements.append(statement)
    for row, original in moved:
        _copy(builder, row, original)
    body = ir.Body(op.body.params, tuple(builder.statements), op.body.results)
    return ir.Statement(gang.results, replace(op, body=body), gang.span) if moved else gang


def _overwrites(op: ir.Op, array: Var) -> bool:
    if not isinstance(op, ir.Parallel):
        return False
    return ir.Map((array,)) in op.outputs and array not in free_vars(op.body)


def _copy(builder: Builder, source: Var, target: Var) -> None:
    body = builder.body([Var(I64) for _ in source.shape], lambda *at: [builder.index(source, *at)])
    builder.add([Var(target.type)], ir.Parallel(source.shape, body, (ir.Map((target,)),)))
