"""A cheaper minimum and maximum of floats, for a running total."""

from __future__ import annotations

import math

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import LT, MAX, MIN, SELECT
from arrc.ir.types import Const


def onto_total(output: ir.Reduce | ir.Scan) -> ir.Body:
    """The operator, for when its left operand has come from the neutral element.

    `min` and `max` pass over NaN, so such a total is never NaN. A comparison then does as well, and
    is one instruction of x86 instead of three.
    """
    operator, builder = output.operator, Builder()
    totals = {
        result: total
        for result, total, neutral in zip(operator.results, operator.params, output.neutral)
        if isinstance(neutral, Const) and neutral.type.is_float and not math.isnan(neutral.value)
    }
    for statement in operator.statements:
        op = statement.op
        if (
            isinstance(op, ir.Apply)
            and op.prim in (MIN, MAX)
            and (total := totals.get(statement.results[0]))
            and total in op.args
        ):
            new = op.args[op.args[0] is total]
            wins = builder.apply(LT, *((new, total) if op.prim is MIN else (total, new)))
            builder.add(statement.results, ir.Apply(SELECT, (wins, new, total), op.type))
        else:
            builder.statements.append(statement)
    return ir.Body(operator.params, tuple(builder.statements), operator.results)
