"""Shapes parallel operations into the kernels that code generation runs."""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.traverse import map_blocks
from arrc.ir.types import Array, Var
from arrc.passes.expand import expand_function
from arrc.passes.kernels.sequential import to_loop


def kernels(function: ir.Function, gpu: bool) -> ir.Function:
    def operators(builder: Builder, statement: ir.Statement) -> None:
        op = statement.op
        if isinstance(op, ir.Parallel) and any(
            z.is_array for o in op.outputs for z in getattr(o, "neutral", ())
        ):
            to_loop(builder, statement, op)
        else:
            builder.statements.append(statement)

    def host(block: ir.Block) -> ir.Block:
        builder = Builder()
        for statement in block.statements:
            builder.span = statement.span
            op = statement.op
            if not isinstance(op, ir.Parallel):
                builder.statements.append(map_blocks(statement, host))
                continue
            boxes = {
                r: Var(Array(r.scalar, ()), r.name)
                for c in op.channels(statement.results)
                if isinstance(c.output, ir.Reduce)
                for r in c.results
                if not r.is_array
            }
            builder.add([boxes.get(r, r) for r in statement.results], op)
            for r, box in boxes.items():
                builder.add([r], ir.Index(box, ()))
        return ir.Block(block.params, tuple(builder.statements), block.results)

    function = expand_function(function, operators)
    return ir.Function(function.name, host(function.body), function.span) if gpu else function
