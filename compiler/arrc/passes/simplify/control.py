"""Rules for branches and loops: branch folding, if-conversion, and loop state that never changes.

    if c then x + 1 else 0                           ->    select c (x + 1) 0
    loop (s, k) = (0, 3) for i < n do (s + k, k)     ->    loop s = 0 for i < n do s + 3

A loop of no iteration, or of one, goes too.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import can_refuse, has_effects
from arrc.ir.prims import NOT, SELECT
from arrc.ir.types import FALSE, Atom, Const, Var
from arrc.passes.simplify.context import BOUND, Context, Rewrite, Rules

RULES = rule = Rules()

# Both branches together may cost this many additions, and still be cheaper than a jump.
SELECT_BUDGET = 12


@rule(ir.If)
def decide_branch(op: ir.If, ctx: Context) -> Rewrite:
    truth = ctx.facts.truth(op.condition)
    if truth is None:
        return None
    taken = op.then if truth else op.otherwise
    ctx.statements += taken.statements
    return ctx.bind(ctx.statement.results, taken.results)


@rule(ir.If)
def swap_branches(op: ir.If, ctx: Context) -> Rewrite:
    negated = ctx.operands(op.condition, NOT)
    return ir.If(negated[0], op.otherwise, op.then) if negated else None


@rule(ir.If)
def branch_to_select(op: ir.If, ctx: Context) -> Rewrite:
    """If-conversion: cheap branches that cannot fail both run, and the results are chosen."""
    statements, cost = (*op.then.statements, *op.otherwise.statements), 0
    for statement in statements:
        if not isinstance(statement.op, ir.Apply) or can_refuse(statement.op):
            return None
        cost += statement.op.prim.cost
    if cost > SELECT_BUDGET or any(result.is_array for result in ctx.statement.results):
        return None
    ctx.statements += statements
    for result, a, b in zip(ctx.statement.results, op.then.results, op.otherwise.results):
        ctx.add([result], ir.Apply(SELECT, (op.condition, a, b), result.scalar))
    return BOUND


def _may_leave(found: dict[int, Atom], ctx: Context, *bodies: ir.Body) -> dict[int, Atom]:
    """Those of the results that may be bound without the statement.

    An assertion lasts only while a result of its body is needed, so then only sizes may.
    """
    if not found or not has_effects(*bodies):
        return found
    sizes = {size for result in ctx.statement.results for size in result.shape}
    return {k: value for k, value in found.items() if ctx.statement.results[k] in sizes}


def _without(items: tuple[Atom, ...], dropped: dict[int, Atom]) -> tuple[Atom, ...]:
    return tuple(item for k, item in enumerate(items) if k not in dropped)


def _bind_early(variables: tuple[Var, ...], found: dict[int, Atom], ctx: Context) -> list[Var]:
    """Binds the variables whose values were found, and returns the others."""
    ctx.bind([variables[k] for k in found], found.values())
    return [var for k, var in enumerate(variables) if k not in found]


@rule(ir.If)
def same_in_both_branches(op: ir.If, ctx: Context) -> Rewrite:
    pairs = enumerate(zip(op.then.results, op.otherwise.results))
    same = {k: a for k, (a, b) in pairs if a == b and _is_sized_outside(k, ctx)}
    if not (same := _may_leave(same, ctx, op.then, op.otherwise)):
        return None
    results = _bind_early(ctx.statement.results, same, ctx)
    sides = (ir.Body((), b.statements, _without(b.results, same)) for b in (op.then, op.otherwise))
    ctx.add(results, ir.If(op.condition, *sides))
    return BOUND


def _is_sized_outside(k: int, ctx: Context) -> bool:
    results = ctx.statement.results
    return not any(size in results for size in results[k].shape)


@rule(ir.Loop)
def loop_of_no_iteration(op: ir.Loop, ctx: Context) -> Rewrite:
    if op.count is not None:
        never = ctx.facts.at_most(op.count, Const(op.count.scalar, 0))
    else:
        never = op.condition is not None and op.initial[op.condition] == FALSE
    return ctx.bind(ctx.statement.results, op.initial) if never else None


@rule(ir.Loop)
def loop_of_one_iteration(op: ir.Loop, ctx: Context) -> Rewrite:
    if not (isinstance(op.count, Const) and op.count.value == 1):
        return None
    ctx.bind(op.body.params, (Const(op.count.type, 0), *op.initial))
    ctx.statements += op.body.statements
    return ctx.bind(ctx.statement.results, op.body.results)


@rule(ir.Loop)
def invariant_state(op: ir.Loop, ctx: Context) -> Rewrite:
    """A part of the state that every iteration leaves as it began is no part of the state."""
    fixed = {
        k: first
        for k, (param, first, following) in enumerate(zip(op.state, op.initial, op.body.results))
        if following in (param, first)
        and k != op.condition
        and _is_sized_outside(k, ctx)
        and ctx.is_stable(param)
    }
    if not (fixed := _may_leave(fixed, ctx, op.body)):
        return None
    state = _bind_early(op.state, fixed, ctx)
    results = _bind_early(ctx.statement.results, fixed, ctx)
    condition = None if op.condition is None else state.index(op.state[op.condition])
    body = ir.Body((op.counter, *state), op.body.statements, _without(op.body.results, fixed))
    ctx.add(results, ir.Loop(op.count, condition, _without(op.initial, fixed), body))
    return BOUND
