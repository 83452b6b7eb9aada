"""Rematerialisation: how to get an update's value at a point, from outside its parallel operation.

Reads and arithmetic on integers are done again. So is arithmetic on floats in the innermost body,
if storing it would take more room than the accumulator. All else is stored by the original
operation, in arrays with an axis for each index around it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from arrc.ir import nodes as ir
from arrc.ir.accumulators import either
from arrc.ir.analysis.cost import HEAVY, repeat_cost
from arrc.ir.analysis.views import is_view
from arrc.ir.builder import FoldingBuilder, binds
from arrc.ir.prims import NOT
from arrc.ir.traverse import Substitution, free_vars
from arrc.ir.types import Array, Atom, Const, Var
from arrc.passes.accumulate.sites import Guard, Site, without_update


@dataclass(frozen=True, slots=True)
class Read:
    """A variable that is stored, at these indices."""

    var: Var
    indices: tuple[Var, ...]


Step = ir.Statement | Guard | Read


def recipe(
    site: Site, last: Sequence[Step], wanted: Sequence[Atom], stores: bool
) -> list[Step] | None:
    """The steps that give `wanted`, ending with `last`; None if an irregular array is among them.

    Unless it `stores`, the innermost body's arithmetic is among the steps.
    """
    steps: list[tuple[Step, tuple[Var, ...]]] = []
    indices: tuple[Var, ...] = ()
    ends = [*(level.owner for level in site.levels[1:]), site.statement]
    for level, end in zip(site.levels, ends):
        op, statements = level.owner.op, level.body.statements
        indices += level.body.params
        if isinstance(op, ir.If):
            steps.append(((op.condition, level.body is op.then), indices))
        steps += [(statement, indices) for statement in statements[: statements.index(end)]]
    steps += [(step, indices) for step in last]
    local = set().union(*(binds(level.body) for level in site.levels))
    made = {
        result: depth
        for step, depth in steps
        if isinstance(step, ir.Statement) and not is_view(step)
        for result in step.results
    }
    needed, kept = set(wanted), list[Step]()
    for step, depth in reversed(steps):
        if not isinstance(step, ir.Statement):
            assert isinstance(step, tuple)
            needed.add(step[0])
            kept.append(step)
        elif needed.isdisjoint(step.results) and not isinstance(step.op, ir.Assert):
            continue
        elif _is_stored(step, depth, made, stores or depth != indices):
            kept += [Read(result, depth) for result in step.results if result in needed]
        else:
            needed.update(free_vars(step))
            kept.append(step)
    sizes = (size for step in kept if isinstance(step, Read) for size in step.var.shape)
    return kept[::-1] if local.isdisjoint(sizes) else None


def _is_stored(
    statement: ir.Statement, depth: tuple[Var, ...], made: dict[Var, tuple[Var, ...]], stores: bool
) -> bool:
    op = statement.op
    if isinstance(op, ir.Assert) or is_view(statement):
        return False
    if isinstance(op, ir.Index):
        return made.get(op.array) == depth  # One element is less than its array.
    on_floats = any(var.scalar.is_float for var in (*statement.results, *free_vars(statement)))
    return repeat_cost([statement]) >= HEAVY or (stores and on_floats)


def work_on_floats(steps: Sequence[Step]) -> int:
    statements = (step for step in steps if isinstance(step, ir.Statement))
    return repeat_cost(s for s in statements if any(r.scalar.is_float for r in s.results))


def follow(
    b: FoldingBuilder,
    steps: Sequence[Step],
    names: Substitution,
    arrays: dict[Var, Var],
    finish: Callable[[], Sequence[Atom]],
    otherwise: Sequence[Atom],
) -> Sequence[Atom]:
    """Emits the steps and then `finish`, or gives `otherwise` if a guard does not hold."""
    for k, step in enumerate(steps):
        if isinstance(step, ir.Statement):
            b.statements.append(names.statement(step))
        elif isinstance(step, Read):
            names.replacements[step.var] = b.index(arrays[step.var], *names.atoms(step.indices))
        else:
            holds = names.atom(step[0]) if step[1] else b.apply(NOT, names.atom(step[0]))
            rest = partial(follow, b, steps[k + 1 :], names, arrays, finish, otherwise)
            return either(b, holds, rest, otherwise)
    return finish()


def storing(
    statement: ir.Statement, sites: Collection[Site], stored: Collection[Var]
) -> tuple[ir.Statement, dict[Var, Var]]:
    """The operation without the updates, and the further results that hold the `stored` values."""
    updates = {site.statement: site.update for site in sites}
    around = {level.owner for site in sites for level in site.levels}

    def inside(body: ir.Body) -> tuple[ir.Body, dict[Var, Var]]:
        b, found = FoldingBuilder(), dict[Var, Var]()
        for inner in body.statements:
            b.span = inner.span
            found |= {result: result for result in inner.results if result in stored}
            if inner in updates:
                without_update(b, inner, updates[inner])
            elif inner in around:
                inner, held = outside(inner)
                b.statements.append(inner)
                found |= held
            else:
                b.statements.append(inner)
        return ir.Body(body.params, tuple(b.statements), body.results), found

    def outside(owner: ir.Statement) -> tuple[ir.Statement, dict[Var, Var]]:
        op = owner.op
        if isinstance(op, ir.Parallel):
            body, found = inside(op.body)
            held = {v: Var(Array(a.scalar, op.space + a.shape), v.name) for v, a in found.items()}
            outputs = (*op.outputs, *[ir.Map()] * len(found))
            op = replace(op, body=_giving(body, found, found), outputs=outputs)
        else:
            assert isinstance(op, ir.If)
            sides = [inside(op.then), inside(op.otherwise)]
            both = sides[0][1] | sides[1][1]
            held = {var: Var(value.type, var.name) for var, value in both.items()}
            op = ir.If(op.condition, *(_giving(body, found, both) for body, found in sides))
        return ir.Statement((*owner.results, *held.values()), op, owner.span), held

    return outside(statement)


def _giving(body: ir.Body, own: dict[Var, Var], wanted: dict[Var, Var]) -> ir.Body:
    """`body` with further results. Those that are not its `own` are never read."""
    b = FoldingBuilder()

    def placeholder(like: Var) -> Atom:
        return b.emit(ir.Blank(like.scalar, like.shape)) if like.is_array else Const(like.scalar, 0)

    values = [own.get(var) or placeholder(like) for var, like in wanted.items()]
    return ir.Body(body.params, (*body.statements, *b.statements), (*body.results, *values))
