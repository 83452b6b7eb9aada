"""Loop-invariant code motion (hoisting) of assertions, loops, calls and parallel operations.

    parallel (i < n)                       s = if 0 < n then sum ys else 0
      s = sum ys                    ->     parallel (i < n)
      map xs[i] / s                          map xs[i] / s

Such work may fail or take long, so it is guarded by a test that the body runs at all. Scalar code
that can be speculated needs no rule: `rewrite` emits it as far out as its operands allow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import Effect, effects, may_fail, prints
from arrc.ir.builder import Builder
from arrc.ir.prims import AND, LT, NOT, OR
from arrc.ir.traverse import bodies_of, free_vars, renamed, walk
from arrc.ir.types import TRUE, ZERO, Atom, Const, Var
from arrc.passes.simplify.context import Context, Rewrite, Rules

RULES = rule = Rules()

MAX_RANGE_STEPS = 3


@rule(ir.Loop, ir.Parallel)
def hoist_assertions(op: ir.Loop | ir.Parallel, ctx: Context) -> Rewrite:
    """Invariant assertions that come before any other check are made once, if the body runs."""
    if not any(isinstance(statement.op, ir.Assert) for statement in op.body.statements):
        return None
    outside, moved = free_vars(op.body), {}
    for statement in op.body.statements:
        if isinstance(statement.op, ir.Assert) and free_vars(statement) <= outside:
            moved[statement] = statement.op
        elif may_fail(statement.op):
            break
    if not moved:
        return None
    skipped = ctx.apply(NOT, _runs_at_all(op, ctx))
    for statement, check in moved.items():
        holds = ctx.apply(OR, skipped, check.condition)
        ctx.statements.append(ir.Statement((), ir.Assert(holds, check.message), statement.span))
    remaining = tuple(statement for statement in op.body.statements if statement not in moved)
    return replace(op, body=ir.Body(op.body.params, remaining, op.body.results))


@rule(ir.Loop, ir.Parallel)
def hoist_invariant_work(op: ir.Loop | ir.Parallel, ctx: Context) -> Rewrite:
    """Unless it is harmless, the work is done only if the body will run at least once."""
    if not any(_is_heavy(statement.op) for statement in op.body.statements):
        return None
    invariant = invariant_statements(op)
    moved = [s for s in invariant if _is_heavy(s.op) and s.results and ctx.is_stable(*s.results)]
    if not moved:
        return None
    results = tuple(result for statement in moved for result in statement.results)
    work = renamed(ir.Body((), with_dependencies(invariant, moved), results))
    runs = _runs_at_all(op, ctx)
    if runs == TRUE or _is_harmless(work, op.body, ctx):
        ctx.statements += work.statements
        values: Sequence[Atom] = work.results
    else:
        values = ctx.branch(runs, work, ctx.body((), lambda: [dummy(r, ctx) for r in results]))
    hoisted = dict(zip(results, values))
    with ctx.nested() as statements:
        for statement in op.body.statements:
            if statement.results and statement.results[0] in hoisted:
                ctx.bind(statement.results, [hoisted[result] for result in statement.results])
            else:
                statements.append(statement)
    return replace(op, body=ir.Body(op.body.params, tuple(statements), op.body.results))


def _is_heavy(op: ir.Op) -> bool:
    if isinstance(op, ir.If):
        return any(_is_heavy(s.op) for body in bodies_of(op) for s in body.statements)
    if isinstance(op, ir.Parallel) and all(isinstance(output, ir.Map) for output in op.outputs):
        # A range is better fused into what reads it.
        statements = op.body.statements
        return len(statements) > MAX_RANGE_STEPS or not all(_is_step(s.op) for s in statements)
    return isinstance(op, (ir.Parallel, ir.Loop, ir.Call))


def _is_step(op: ir.Op) -> bool:
    return isinstance(op, ir.Apply) and op.prim.cost == 1


def invariant_statements(op: ir.Loop | ir.Parallel) -> list[ir.Statement]:
    """What is the same in every iteration, and cannot rely on an assertion that is not."""
    varying, found = set(op.body.params), []
    if isinstance(op, ir.Parallel):
        varying.update(array for output in op.outputs for array in output.into)
    for statement in op.body.statements:
        if varying.isdisjoint(free_vars(statement)) and not prints(statement):
            found.append(statement)
        elif effects(statement.op) & Effect.ASSERTS:
            break
        else:
            varying.update(statement.results)
    return found


def with_dependencies(
    statements: Sequence[ir.Statement], wanted: Sequence[ir.Statement]
) -> tuple[ir.Statement, ...]:
    """The wanted statements, with those that they use and the assertions before them."""
    targets, used, kept = set(wanted), set[Var](), list[ir.Statement]()
    for statement in reversed(statements):
        relied_on = kept and effects(statement.op) & Effect.ASSERTS
        if relied_on or statement in targets or not used.isdisjoint(statement.results):
            kept.append(statement)
            used.update(free_vars(statement))
    return tuple(reversed(kept))


def _runs_at_all(op: ir.Loop | ir.Parallel, ctx: Context) -> Atom:
    if isinstance(op, ir.Parallel):
        counts = op.space
    elif op.count is not None:
        counts = (op.count,)
    else:
        assert op.condition is not None
        return op.initial[op.condition]
    zeros = [(Const(count.scalar, 0), count) for count in counts]
    tests = [ctx.apply(LT, *pair) for pair in zeros if not ctx.facts.below(*pair)]
    return reduce(lambda a, b: ctx.apply(AND, a, b), tests) if tests else TRUE


def dummy(like: Var, ctx: Builder) -> Atom:
    if like.is_array:
        return ctx.emit(ir.Blank(like.scalar, (ZERO,) * len(like.shape)))
    return Const(like.scalar, 0)


def _is_harmless(work: ir.Body, body: ir.Body, ctx: Context) -> bool:
    """Whether `work` cannot fail, and only goes through arrays that exist outside `body`."""
    sizes = {size for array in free_vars(body) for size in array.shape}
    extents: dict[ir.Subscript, Atom] = {}
    for statement in walk(work):
        match op := statement.op:
            case ir.Parallel(space, inner) if sizes.issuperset(space):
                extents.update(zip(inner.params, space))
            case ir.Index(array, subscripts):
                if any(extents.get(s) != size for s, size in zip(subscripts, array.shape)):
                    return False
            case ir.Apply() if not may_fail(op):
                pass
            case _:
                return False
    return True
