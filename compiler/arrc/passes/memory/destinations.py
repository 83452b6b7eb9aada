"""Destination-passing style: every new array starts as a `Blank`, which is then written.

    zs = xs ++ ys      ->      z0 = blank [n + m]
                               z1 = z0 with [0:n] = xs
                               zs = z1 with [n:n + m] = ys

All copying is then done by `Update`, so `short_circuit` has one kind of statement to remove.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD
from arrc.ir.traverse import parallel_statement
from arrc.ir.types import I64, ONE, ZERO, Atom, Const, Var
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.sequential import scatter


class Destinations:
    """The rewrite, as an argument of `expand`.

    `joins` maps the result of each update that fills a part of a new array to that array's `Blank`.
    Nothing else touches such a part in the meantime.
    """

    def __init__(self) -> None:
        self.joins: dict[Var, Var] = {}

    def __call__(self, builder: Builder, statement: ir.Statement) -> None:
        match statement.op:
            case ir.Iota() | ir.Replicate():
                Fills().spell_out(builder, statement)
                self(builder, builder.statements.pop())
            case ir.Copy(array):
                self.join(builder, statement.results[0], [()], [array])
            case ir.Concat(arrays):
                starts: list[Atom] = [ZERO, arrays[0].shape[0]]
                for array in arrays[1:-1]:
                    starts.append(builder.apply(ADD, starts[-1], array.shape[0]))
                parts = [(ir.Slice(start, a.shape[0], ONE),) for start, a in zip(starts, arrays)]
                self.join(builder, statement.results[0], parts, arrays)
            case ir.Literal(elements):
                positions = [(Const(I64, k),) for k in range(len(elements))]
                self.join(builder, statement.results[0], positions, elements)
            case ir.Parallel() as op:
                self.parallel(builder, statement, op)
            case _:
                builder.statements.append(statement)

    def join(
        self,
        builder: Builder,
        result: Var,
        parts: Sequence[tuple[ir.Subscript, ...]],
        values: Sequence[Atom],
    ) -> None:
        array = whole = _blank(builder, result)
        stages = [*(Var(result.type) for _ in parts[1:]), result]
        for stage, part, value in zip(stages, parts, values):
            (array,) = builder.add([stage], ir.Update(array, part, value))
            self.joins[array] = whole

    def parallel(self, builder: Builder, statement: ir.Statement, op: ir.Parallel) -> None:
        body = Builder(statement.span)
        body.statements += op.body.statements
        channels = []
        for channel in op.channels(statement.results):
            output, values = channel.output, channel.values
            if not output.into:
                shape = op.space if isinstance(output, ir.Filter) else None
                into = tuple(_blank(builder, r, shape) for r in channel.arrays)
                output = replace(output, into=into)
            if isinstance(output, ir.Map) and values[0].is_array:
                written = body.emit(ir.Update(output.into[0], op.body.params, values[0]))
                self.joins[written] = output.into[0]
                output, values = ir.InPlace(output.into), (written,)
            elif isinstance(output, ir.Scatter) and values[-1].is_array:
                values = (scatter(body, output, output.into[0], values),)
                output = ir.InPlace(output.into)
            channels.append(ir.Channel(output, values, channel.results))
        builder.statements.append(parallel_statement(statement, body.statements, channels))


def _blank(builder: Builder, like: Var, shape: tuple[Atom, ...] | None = None) -> Var:
    return builder.emit(ir.Blank(like.scalar, like.shape if shape is None else shape), like.name)
