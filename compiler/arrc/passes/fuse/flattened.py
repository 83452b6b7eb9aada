"""Fusion through `flatten`: an operation on a flattened map becomes a nest, and merges with it.

sum (flatten (map f rows))    ->    sum (map sum (map f rows))
"""

from __future__ import annotations

from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD, MUL
from arrc.ir.traverse import Substitution, free_vars, renamed
from arrc.ir.types import I64, Atom, Var
from arrc.passes.expand import with_statements
from arrc.passes.fuse.reads import mapped_by, replace_reads, uses_beyond_own_row
from arrc.passes.remarks import remark


def nest_flattened(body: ir.Body) -> ir.Body:
    if not any(isinstance(statement.op, ir.Reshape) for statement in body.statements):
        return body
    builder = Builder()
    mapped: set[Var] = set()
    matrices: dict[Var, Var] = {}
    for statement in body.statements:
        op, builder.span = statement.op, statement.span
        if isinstance(op, ir.Reshape) and op.array in mapped and op.array not in body.results:
            if len(op.array.shape) == 2 and len(op.shape) == 1:
                matrices[statement.results[0]] = op.array
        elif isinstance(op, ir.Parallel) and (read := read_in_order(op, matrices)):
            remark("fusion through flatten", statement.span)
            emit_nest(builder, statement, op, read)
            continue
        mapped.update(mapped_by(statement))
        builder.statements.append(statement)
    return with_statements(body, builder.statements)


def read_in_order(op: ir.Parallel, matrices: dict[Var, Var]) -> dict[Var, Var]:
    """The flattened matrices of one shape that `op` goes through, if it can become a nest."""
    read = {v: matrices[v] for v in free_vars(op.body) if v in matrices and v.shape == op.space}
    nestable = (
        len({matrix.shape for matrix in read.values()}) == 1
        and all(isinstance(output, (ir.Map, ir.Reduce)) for output in op.outputs)
        and not any(value.is_array for value in op.body.results)
        and uses_beyond_own_row(op).isdisjoint(read)
    )
    return read if nestable else {}


def emit_nest(
    builder: Builder, statement: ir.Statement, op: ir.Parallel, read: dict[Var, Var]
) -> None:
    rows, columns = next(iter(read.values())).shape
    i, j = Var(I64), Var(I64)

    def element(*_: Var) -> tuple[Atom, ...]:
        flat = builder.apply(ADD, builder.apply(MUL, i, columns), j)
        names = Substitution({op.body.params[0]: flat})
        builder.statements += replace_reads(
            op.body.statements, read, lambda b, index: b.index(read[index.array], i, j), names
        )
        return names.atoms(op.body.results)

    def row(_: Var) -> tuple[Var, ...]:
        body = builder.body([j], element)
        return builder.parallel([columns], body, op.outputs, sequential=op.sequential)

    again = [
        replace(output, operator=renamed(output.operator))
        if isinstance(output, ir.Reduce)
        else output
        for output in op.outputs
    ]
    nested = builder.parallel([rows], builder.body([i], row), again, sequential=op.sequential)
    for result, value in zip(statement.results, nested):
        value.name = result.name
        builder.add([result], ir.Reshape(value, result.shape) if value.is_array else ir.Same(value))
