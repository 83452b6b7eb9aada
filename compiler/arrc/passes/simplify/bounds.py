"""Bounds-check elimination, and the other rules that use range analysis (`ranges`).

    parallel (i < n)                       parallel (i < n)
      assert 0 <= i                 ->
      xs[min i n?]                           xs[i]

Here `xs` has `n` elements, and `?` marks a position that is checked.
"""

from __future__ import annotations

from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.analysis.effects import is_checked
from arrc.ir.types import BOOL, Const
from arrc.passes.simplify.context import BOUND, Context, Rewrite, Rules

RULES = rule = Rules()


@rule(ir.Index, ir.Update)
def drop_bounds_check(op: ir.Index | ir.Update, ctx: Context) -> Rewrite:
    """A position that is provably in bounds needs no check."""
    if not is_checked(op):
        return None
    subscripts = tuple(
        s.position if isinstance(s, ir.Checked) and ctx.facts.within(s.position, size) else s
        for s, size in zip(op.subscripts, op.array.shape)
    )
    return None if subscripts == op.subscripts else replace(op, subscripts=subscripts)


@rule(ir.Assert)
def drop_assertion(op: ir.Assert, ctx: Context) -> Rewrite:
    return BOUND if ctx.facts.truth(op.condition) else None


@rule(p.LT, p.LE, p.EQ, p.NE)
def decide_comparison(op: ir.Apply, ctx: Context) -> Rewrite:
    outcome = ctx.facts.compare(op)
    return None if outcome is None else Const(BOOL, outcome)


@rule(p.SELECT)
def decide_choice(op: ir.Apply, ctx: Context) -> Rewrite:
    truth = ctx.facts.truth(op.args[0])
    return None if truth is None else op.args[1 if truth else 2]


@rule(p.MIN, p.MAX)
def needless_clamp(op: ir.Apply, ctx: Context) -> Rewrite:
    if op.type.is_integer:
        for small, large in (op.args, op.args[::-1]):
            if ctx.facts.at_most(small, large):
                return small if op.prim is p.MIN else large
    return None


@rule(p.MOD, p.REM)
def needless_remainder(op: ir.Apply, ctx: Context) -> Rewrite:
    """`i % n` is `i` if that is less than `n`."""
    return op.args[0] if op.type.is_integer and ctx.facts.within(*op.args) else None


@rule(p.DIV, p.MOD)
def truncate_division(op: ir.Apply, ctx: Context) -> Rewrite:
    """Where nothing is negative, floored division is the truncating kind that hardware has."""
    if op.type.is_signed and all(ctx.facts.at_most(Const(op.type, 0), arg) for arg in op.args):
        return ir.Apply(p.QUOT if op.prim is p.DIV else p.REM, op.args, op.type)
    return None
