"""Rules for reductions: closed forms, and proofs that an operator commutes.

    reduce (+) 0 (replicate n x)   ->   n * x         reduce min ...   ->   reduce_comm min ...

A reduction that is known to commute may read its elements in the order that suits the hardware.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import product

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.types import F64, FALSE, I64, ONE, TRUE, ZERO, Atom, Const, Var
from arrc.passes.simplify.context import Context, Rewrite, Rules
from arrc.passes.simplify.parallel import Replacement, is_invariant, on_channels

RULES = rule = Rules()

MAX_COMPARED = 2
_IDEMPOTENT = (p.MIN, p.MAX, p.AND, p.OR)


def _primitives(output: ir.Reduce, ctx: Context) -> list[p.Prim] | None:
    """The primitive that combines each component, if the operator is no more than those."""
    operator, found = output.operator, []
    for k, result in enumerate(operator.results):
        op, operands = ctx.definition(result), operator.params[k :: output.takes]
        if not (isinstance(op, ir.Apply) and op.prim.commutative and {*op.args} == {*operands}):
            return None
        found.append(op.prim)
    return found if len(operator.statements) == len(found) else None


@rule(ir.Parallel)
@on_channels(ir.Reduce)
def closed_form(op: ir.Parallel, channel: ir.Channel, ctx: Context) -> Replacement | None:
    """The sum, extreme, conjunction or disjunction of one value, and the sum of the index."""
    output, (count,), (index,) = channel.output, op.space, op.body.params
    assert isinstance(output, ir.Reduce)
    if not all(value is index or is_invariant(value, op) for value in channel.values):
        return None
    prims = _primitives(output, ctx)
    if prims is None or not all(
        prim is p.ADD or (prim in _IDEMPOTENT and value is not index)
        for prim, value in zip(prims, channel.values)
    ):
        return None

    def total(prim: p.Prim, neutral: Atom, value: Atom) -> ir.Op:
        if value is index:
            odd = ctx.apply(p.OR, ctx.apply(p.SUB, count, ONE), ONE)
            value = ctx.apply(p.MUL, ctx.apply(p.ASHR, count, ONE), odd)
        elif prim is p.ADD:
            # The count may not fit in a narrow float, though the sum does.
            wide = F64 if value.scalar.is_float else value.scalar
            times = ctx.apply(p.MUL, ctx.convert(count, wide), ctx.convert(value, wide))
            value = ctx.convert(times, value.scalar)
        choice = (ctx.apply(p.LT, ZERO, count), ctx.apply(prim, neutral, value), neutral)
        return ir.Apply(p.SELECT, choice, value.scalar)

    return lambda: [total(*each) for each in zip(prims, output.neutral, channel.values)]


@rule(ir.Parallel)
def count_only(op: ir.Parallel, ctx: Context) -> Rewrite:
    """A filter of which only the length is used is a sum."""
    if ir.Filter(0) not in op.outputs:
        return None
    values: list[Atom] = []
    outputs: list[ir.Output] = []
    with ctx.nested() as added:
        for channel in op.channels(()):
            if channel.output == ir.Filter(0):
                plus = ctx.body([Var(I64), Var(I64)], lambda a, b: [ctx.apply(p.ADD, a, b)])
                outputs.append(ir.Reduce(plus, (ZERO,), commutative=True))
                values.append(ctx.convert(channel.values[0], I64))
            else:
                outputs.append(channel.output)
                values += channel.values
    body = ir.Body(op.body.params, (*op.body.statements, *added), tuple(values))
    return ir.Parallel(op.space, body, tuple(outputs), op.sequential)


@rule(ir.Parallel)
def mark_commutative(op: ir.Parallel, ctx: Context) -> Rewrite:
    outputs = tuple(
        replace(output, commutative=True)
        if isinstance(output, ir.Reduce) and not output.commutative and commutes(output.operator)
        else output
        for output in op.outputs
    )
    return None if outputs == op.outputs else replace(op, outputs=outputs)


def commutes(operator: ir.Body) -> bool:
    """Whether swapping the operands provably gives the same results.

    The operator is run on symbols, both ways round. If it compares two integer components, as an
    argmin that breaks ties does, each outcome of that comparison is tried.
    """
    if not all(isinstance(s.op, ir.Apply) for s in operator.statements):
        return False
    width = len(operator.results)
    pairs = list(zip(operator.params[:width], operator.params[width:]))
    compared = [
        k
        for k, pair in enumerate(pairs)
        if pair[0].scalar.is_integer and any(_compares(s.op, pair) for s in operator.statements)
    ][:MAX_COMPARED]
    for signs in product((-1, 0, 1), repeat=len(compared)):
        orders = {pairs[k]: sign for k, sign in zip(compared, signs)}
        lefts = [left for left, _ in pairs]
        rights = [pair[orders.get(pair) != 0] for pair in pairs]
        terms: dict[Hashable, int] = {}
        one_way = _run(operator, [*lefts, *rights], orders, terms)
        if one_way != _run(operator, [*rights, *lefts], orders, terms):
            return False
    return True


def _compares(op: ir.Op, pair: tuple[Var, Var]) -> bool:
    return isinstance(op, ir.Apply) and op.prim in _HOLDS_FOR and {*op.args} == {*pair}


# The signs of `a - b` for which a comparison holds.
_HOLDS_FOR = {p.LT: (-1,), p.LE: (-1, 0), p.EQ: (0,), p.NE: (-1, 1)}


def _run(
    operator: ir.Body,
    operands: Sequence[Var],
    orders: dict[tuple[Var, Var], int],
    terms: dict[Hashable, int],
) -> list[Hashable]:
    """The results as terms: an atom, or the number that `terms` has for an expression."""
    values: dict[Atom, Hashable] = dict(zip(operator.params, operands))
    signs: dict[tuple[Hashable, ...], int] = {pair[::-1]: -sign for pair, sign in orders.items()}
    signs |= {(*pair,): sign for pair, sign in orders.items()}
    signs |= {(left, left): 0 for left, _ in orders}
    for statement in operator.statements:
        op = statement.op
        assert isinstance(op, ir.Apply)
        args = tuple(values.get(arg, arg) for arg in op.args)
        value = _decided(op, args, signs.get(args))
        if value is None:
            key = op.prim, op.type, frozenset(args) if op.prim.commutative else args
            value = terms.setdefault(key, len(terms))
        values[statement.results[0]] = value
    return [values.get(result, result) for result in operator.results]


def _decided(op: ir.Apply, args: tuple[Hashable, ...], sign: int | None) -> Hashable | None:
    if sign is not None and op.prim in _HOLDS_FOR:
        return TRUE if sign in _HOLDS_FOR[op.prim] else FALSE
    if op.prim is p.SELECT and isinstance(args[0], Const):
        return args[1] if args[0].value else args[2]
    if op.prim is p.NOT and args[0] in (TRUE, FALSE):
        return TRUE if args[0] == FALSE else FALSE
    if op.prim in (p.AND, p.OR):
        for known, other in (args, args[::-1]):
            if known in (TRUE, FALSE):
                return other if (known == TRUE) == (op.prim is p.AND) else known
    return None
