"""Constant folding, algebraic identities and strength reduction on scalars.

    2 + 3  ->  5         x * 1  ->  x         x / 8  ->  x >> 3         !(a < b)  ->  b <= a

The rules on floats keep every result to the bit, signed zeros included.
"""

from __future__ import annotations

import math

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.analysis.effects import can_refuse
from arrc.ir.types import BOOL, FALSE, TRUE, Const, Scalar, Var
from arrc.passes.index_maps import as_offset
from arrc.passes.simplify.context import Context, Rewrite, Rules

RULES = rule = Rules()


@rule(*p.PRIMS.values())
def fold_constants(op: ir.Apply, ctx: Context) -> Rewrite:
    """A division by zero is left to fail when it runs."""
    for arg in op.args:
        if type(arg) is Var:
            return None
    constants = [arg for arg in op.args if isinstance(arg, Const)]
    return None if can_refuse(op) else op.prim.fold(op.type, constants)


@rule(*(prim for prim in p.PRIMS.values() if prim.commutative))
def constant_goes_right(op: ir.Apply, ctx: Context) -> Rewrite:
    """So that the other rules need to look on one side only."""
    a, b = op.args
    return ir.Apply(op.prim, (b, a), op.type) if type(a) is Const and type(b) is Var else None


def _is_neutral(prim: p.Prim, right: Const) -> bool:
    value, type = right.value, right.type
    match prim:
        case p.ADD | p.SUB if type.is_float:
            return value == 0 and (math.copysign(1, value) < 0) == (prim is p.ADD)
        case p.MUL | p.DIV | p.QUOT | p.POW:
            return bool(value == 1)
        case p.AND:
            return bool(value == type.wrap(-1))
        case p.MIN | p.MAX:
            return type.is_integer and value == (type.highest if prim is p.MIN else type.lowest)
    return bool(value == 0)


@rule(p.ADD, p.SUB, p.MUL, p.DIV, p.QUOT, p.POW, p.MIN, p.MAX, p.AND, p.OR, p.XOR)
def neutral_operand(op: ir.Apply, ctx: Context) -> Rewrite:
    """`x + 0`, `x * 1` and their like are `x`. For floats that is `x + -0`, not `x + 0`."""
    x, right = op.args
    return x if isinstance(right, Const) and _is_neutral(op.prim, right) else None


@rule(p.SHL, p.ASHR, p.LSHR)
def shift_by_nothing(op: ir.Apply, ctx: Context) -> Rewrite:
    return op.args[0] if op.args[1] == Const(op.type, 0) else None


@rule(p.MUL, p.AND, p.OR)
def absorbing_operand(op: ir.Apply, ctx: Context) -> Rewrite:
    """`x * 0`, `x & 0` and `x | -1` are their right operand, but not for floats."""
    right = op.args[1]
    if op.type.is_float or not isinstance(right, Const):
        return None
    return right if right.value == op.type.wrap(-(op.prim is p.OR)) else None


@rule(p.SUB, p.XOR, p.AND, p.OR, p.MIN, p.MAX)
def equal_operands(op: ir.Apply, ctx: Context) -> Rewrite:
    """`x & x` is `x`, and `x - x` is 0 unless `x` may be NaN or infinite."""
    if op.args[0] is not op.args[1]:
        return None
    if op.prim in (p.SUB, p.XOR):
        return None if op.type.is_float else Const(op.type, 0)
    return op.args[0]


@rule(p.ADD, p.SUB)
def join_offsets(op: ir.Apply, ctx: Context) -> Rewrite:
    """On integers, `(x + 1) - 3` is `x - 2`."""
    outer = as_offset(op) if op.type.is_integer else None
    inner = outer and as_offset(ctx.definition(outer[0]))
    if not (outer and inner):
        return None
    total = outer[1] + inner[1]
    return ir.Apply(p.SUB if total < 0 else p.ADD, (inner[0], Const(op.type, abs(total))), op.type)


@rule(p.ADD, p.SUB)
def cancel_terms(op: ir.Apply, ctx: Context) -> Rewrite:
    """On integers, `(x + y) - y`, `(x - y) + y` and `y - (y - x)` are all `x`."""
    if op.type.is_float:
        return None
    a, b = op.args
    if op.prim is p.ADD:
        differences = ((ctx.operands(a, p.SUB), b), (ctx.operands(b, p.SUB), a))
        return next((terms[0] for terms, other in differences if terms[1:] == (other,)), None)
    if b in (terms := ctx.operands(a, p.ADD)):
        return terms[terms[0] == b]
    return terms[1] if (terms := ctx.operands(b, p.SUB))[:1] == (a,) else None


@rule(p.DIV, p.MOD)
def divide_by_power_of_two(op: ir.Apply, ctx: Context) -> Rewrite:
    """Floored division is then a shift and a mask, and a float's reciprocal is exact."""
    x, divisor = op.args
    if not isinstance(divisor, Const):
        return None
    value, type = divisor.value, op.type
    if type.is_float:
        if op.prim is p.MOD or not (2**-14 <= abs(value) <= 2**14):
            return None
        exact = abs(math.frexp(value)[0]) == 0.5
        return ir.Apply(p.MUL, (x, Const(type, 1 / value)), type) if exact else None
    if value <= 0 or value & value - 1:
        return None
    if op.prim is p.MOD:
        return ir.Apply(p.AND, (x, Const(type, value - 1)), type)
    shift = p.ASHR if type.is_signed else p.LSHR
    return ir.Apply(shift, (x, Const(type, value.bit_length() - 1)), type)


@rule(p.POW)
def square(op: ir.Apply, ctx: Context) -> Rewrite:
    x, exponent = op.args
    return ir.Apply(p.MUL, (x, x), op.type) if exponent == Const(op.type, 2) else None


@rule(p.NEG, p.NOT)
def double_negation(op: ir.Apply, ctx: Context) -> Rewrite:
    return next(iter(ctx.operands(op.args[0], op.prim)), None)


_OPPOSITES = {p.EQ: p.NE, p.NE: p.EQ, p.LT: p.LE, p.LE: p.LT}


@rule(p.NOT)
def negate_comparison(op: ir.Apply, ctx: Context) -> Rewrite:
    """`!(a < b)` is `b <= a`, unless one of them may be NaN."""
    match ctx.definition(op.args[0]):
        case ir.Apply(prim, (a, b)) if prim in _OPPOSITES:
            if prim.commutative or not a.scalar.is_float:
                return ir.Apply(_OPPOSITES[prim], (b, a), BOOL)
    return None


@rule(p.EQ, p.NE)
def compare_with_truth(op: ir.Apply, ctx: Context) -> Rewrite:
    """`c == true` is `c`, and `c == false` is `!c`."""
    condition, truth = op.args
    if truth.type is not BOOL or not isinstance(truth, Const):
        return None
    return condition if truth.value == (op.prim is p.EQ) else ir.Apply(p.NOT, (condition,), BOOL)


@rule(p.EQ, p.NE)
def compare_choice(op: ir.Apply, ctx: Context) -> Rewrite:
    """A choice between constants, such as a constructor's tag, is compared on both sides."""
    match ctx.operands(op.args[0], p.SELECT), op.args[1]:
        case (condition, Const() as a, Const() as b), Const() as other:
            sides = (op.prim.fold(BOOL, [side, other]) for side in (a, b))
            return ir.Apply(p.SELECT, (condition, *sides), BOOL)
    return None


def _holds_all(wide: Scalar, narrow: Scalar) -> bool:
    if wide.is_float != narrow.is_float or BOOL in (wide, narrow):
        return False
    return (
        wide.bits >= narrow.bits and wide.lowest <= narrow.lowest <= narrow.highest <= wide.highest
    )


@rule(p.CONVERT, p.BITCAST)
def needless_conversion(op: ir.Apply, ctx: Context) -> Rewrite:
    """A conversion to the same type goes, and so does a step on the way that loses nothing."""
    (x,) = op.args
    if x.type is op.type:
        return x
    source = ctx.operands(x, op.prim)
    if source and (op.prim is p.BITCAST or _holds_all(x.scalar, source[0].scalar)):
        return ir.Apply(op.prim, source, op.type)
    return None


@rule(p.SELECT)
def needless_choice(op: ir.Apply, ctx: Context) -> Rewrite:
    condition, a, b = op.args
    if a == b:
        return a
    negated = ctx.operands(condition, p.NOT)
    return ir.Apply(p.SELECT, (*negated, b, a), op.type) if negated else None


@rule(p.SELECT)
def choice_of_truths(op: ir.Apply, ctx: Context) -> Rewrite:
    """A choice between two bools, of which one is constant, is a logical operation."""
    condition, a, b = op.args
    if op.type is not BOOL:
        return None
    if a == TRUE:
        return ctx.apply(p.OR, condition, b)
    if b == FALSE:
        return ctx.apply(p.AND, condition, a)
    if a == FALSE:
        return ctx.apply(p.AND, ctx.apply(p.NOT, condition), b)
    return ctx.apply(p.OR, ctx.apply(p.NOT, condition), a) if b == TRUE else None


@rule(p.SELECT)
def choice_of_extreme(op: ir.Apply, ctx: Context) -> Rewrite:
    """On integers, `if a < b then a else b` is `min a b`."""
    compared = ctx.operands(op.args[0], p.LT) or ctx.operands(op.args[0], p.LE)
    if not op.type.is_integer or op.args[1:] not in (compared, compared[::-1]):
        return None
    return ir.Apply(p.MIN if op.args[1:] == compared else p.MAX, compared, op.type)
