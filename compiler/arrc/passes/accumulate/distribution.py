"""Loop distribution: an update leaves its parallel operation, and becomes a nest of its own.

    a[i + c] += v     a map over the elements of `a`, which solves for `i`
    a[2 * i] += v     a map over `i`, added to a slice of `a`; also for `a[i * m + j]` with j < m
    a[ks[i]] += v     a histogram

The indices that the position does not mention are reduced over, inside the map.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.accumulators import either, neutral_of, operator_of, reduction, within
from arrc.ir.builder import FoldingBuilder
from arrc.ir.traverse import Substitution, parallel_statement
from arrc.ir.types import I64, ONE, TRUE, ZERO, Atom, Const, Var
from arrc.passes.accumulate.recipes import Read, Step, follow, recipe, storing, work_on_floats
from arrc.passes.accumulate.sites import (
    MINUS_ONE,
    Affine,
    Positions,
    Site,
    positions_of,
    sites_of,
    threaded,
)
from arrc.passes.index_maps import whole
from arrc.passes.kernels.arrays import Fills
from arrc.passes.remarks import remark

# A value that takes no more additions than this is computed again wherever it is needed.
CHEAP = 8


@dataclass(frozen=True, slots=True)
class _Plan:
    """How to make one case of an update. Without `forms` it becomes a histogram."""

    site: Site
    steps: list[Step]
    forms: Sequence[Affine] | None


@dataclass(frozen=True, slots=True)
class _Part:
    """The positions that a nest updates along one dimension, which exist if `valid` holds.

    `solve` takes a position in each of `counts`, and gives the indices and whether they exist.
    """

    subscript: ir.Subscript
    counts: tuple[Atom, ...]
    solve: Callable[..., tuple[dict[Var, Atom], Atom]]
    valid: Atom = TRUE


def distribute(
    b: FoldingBuilder,
    statement: ir.Statement,
    channels: Sequence[ir.Channel],
    fills: Fills,
    pinned: set[Var],
    is_kernel: bool,
) -> ir.Statement:
    """Emits the statement and the nests that leave it. Gives what is left of it.

    A nest over all of an array makes a new one, unless the accumulator's result is `pinned`.
    """
    op = statement.op
    assert isinstance(op, ir.Parallel)
    plans: dict[Var, list[_Plan]] = {}
    finished: set[Var] = set()
    for channel in channels:
        found = [_plans(b, site, is_kernel) for site in sites_of(statement, threaded(op, channel))]
        plans[channel.results[0]] = [plan for each in found for plan in each]
        finished.update(channel.results if all(found) else ())
    every = [plan for each in plans.values() for plan in each]
    stored = {step.var for plan in every for step in plan.steps if isinstance(step, Read)}
    rest, arrays = (
        storing(statement, [plan.site for plan in every], stored) if every else (statement, {})
    )
    assert isinstance(rest.op, ir.Parallel)
    kept, starts = [], {}
    for channel in rest.op.channels(rest.results):
        result = channel.results[0]
        if result in finished:
            starts[result] = channel.output.into[0]
        elif result in plans:
            starts[result] = Var(result.type)
            kept.append(ir.Channel(channel.output, channel.values, (starts[result],)))
        else:
            kept.append(channel)
    b.statements.append(rest := parallel_statement(rest, rest.op.body.statements, kept))
    for result, array in starts.items():
        for plan in plans[result]:
            b.span = plan.site.statement.span
            emit = (
                _histogram
                if plan.forms is None
                else partial(_nest, fills=fills, pin=result in pinned)
            )
            array = emit(b, plan, array, arrays)
        b.add([result], ir.Same(array))
    return rest


def _plans(b: FoldingBuilder, site: Site, is_kernel: bool) -> list[_Plan]:
    """One for each case of the update; none if it has to stay."""
    positions, axes = Positions(b, site), site.axes
    if any(isinstance(level.owner.op, ir.Loop) for level in site.levels):
        return []
    if not positions.local.isdisjoint(axes.values()):
        return []
    cases, value = positions.cases(), site.update.value
    if cases is None or not all(_is_solvable(site, forms) for forms in cases):
        at = positions_of(site.update)
        if not is_kernel or len(axes) > 1 or not axes.keys().isdisjoint(at):
            return []
        steps = recipe(site, [], [*at, value], stores=True)
        return [] if steps is None else [_Plan(site, steps, None)]
    plans = []
    for forms in cases:
        last: list[Step] = [
            *positions.tests.statements,
            *(g for form in forms for g in form.guards),
        ]
        reduces = sum(len(form.terms) for form in forms) < len(axes)
        steps = recipe(site, last, [value], stores=False)
        if not reduces and (steps is None or work_on_floats(steps) > CHEAP):
            steps = recipe(site, last, [value], stores=True)
        if steps is None:
            return []
        plans.append(_Plan(site, steps, forms))
    return plans


def _is_solvable(site: Site, forms: Sequence[Affine]) -> bool:
    """Whether each element is updated from one value of the indices that its position mentions."""
    mentioned = [index for form in forms for index in form.terms]
    always = not any(form.guards for form in forms)
    always &= all(isinstance(level.owner.op, ir.Parallel) for level in site.levels)
    return len(set(mentioned)) == len(mentioned) and all(
        _is_shift(form) or (always and _strided_order(form, site.axes)) for form in forms
    )


def _is_shift(form: Affine) -> bool:
    return [*form.terms.values()] in ([], [ONE], [MINUS_ONE])


def _strided_order(form: Affine, axes: dict[Var, Atom]) -> list[Var]:
    """The indices from outer to inner, if their positions are evenly spaced."""
    for order in (list(form.terms), list(form.terms)[::-1]):
        match [form.terms[index] for index in order]:
            case [Const(value=step)] if step:
                return order
            case [outer, inner] if (outer, inner) == (axes[order[1]], ONE):
                return order
    return []


def _part(b: FoldingBuilder, form: Affine, size: Atom, axes: dict[Var, Atom]) -> _Part:
    if not form.terms:
        return _Part(form.offset, (), lambda: ({}, TRUE), within(b, [size], [form.offset]))
    if not _is_shift(form):
        order = _strided_order(form, axes)
        counts, step = tuple(axes[index] for index in order), form.terms[order[-1]]
        count = b.product(counts)
        last = b.plus(form.offset, b.apply(p.MUL, b.minus(count, ONE), step))
        valid = within(b, [size, size], [form.offset, last])
        subscript = ir.Slice(form.offset, count, step)
        return _Part(subscript, counts, lambda *at: (dict(zip(order, at)), TRUE), valid)
    ((index, sign),) = form.terms.items()
    count = axes[index]
    start: Atom = ZERO

    def solve(k: Atom) -> tuple[dict[Var, Atom], Atom]:
        at = b.plus(start, k)
        solved = b.minus(at, form.offset) if sign == ONE else b.minus(form.offset, at)
        is_inside = count != size or solved is k
        return {index: solved}, TRUE if is_inside else within(b, [count], [solved])

    if count == size:
        return _Part(whole(size), (size,), solve)
    low = form.offset if sign == ONE else b.minus(b.plus(form.offset, ONE), count)
    start, stop = (
        b.apply(p.MIN, b.apply(p.MAX, end, ZERO), size) for end in (low, b.plus(low, count))
    )
    start = ZERO if low == ZERO else start
    length = b.apply(p.MAX, b.minus(stop, start), ZERO)
    return _Part(ir.Slice(start, length, ONE), (length,), solve)


def _mapped(
    b: FoldingBuilder, counts: Sequence[Atom], at: Callable[..., Atom], *outer: Var
) -> Atom:
    if len(outer) == len(counts):
        return at(*outer)
    return b.tabulate([counts[len(outer)]], lambda k: [_mapped(b, counts, at, *outer, k)])[0]


def _nest(
    b: FoldingBuilder, plan: _Plan, array: Var, arrays: dict[Var, Var], fills: Fills, pin: bool
) -> Var:
    update, axes, forms = plan.site.update, plan.site.axes, plan.forms or ()
    assert update.combine
    combine, neutral = update.combine, neutral_of(update.combine, array.scalar)
    parts = [_part(b, form, size, axes) for form, size in zip(forms, array.shape)]
    reduced = [index for index in axes if not any(index in form.terms for form in forms)]
    remark("update as a reduction" if reduced else "update as a map", b.span)

    def total(indices: dict[Var, Atom], left: Sequence[Var]) -> Sequence[Atom]:
        if left:
            body = b.body([Var(I64)], lambda i: total({**indices, left[0]: i}, left[1:]))
            return b.parallel([axes[left[0]]], body, [reduction(combine, array.scalar)])
        names = Substitution(indices, renaming=True)
        return follow(b, plan.steps, names, arrays, lambda: [names.atom(update.value)], [neutral])

    def element(*point: Var) -> Atom:
        rest = iter(point)
        solved = [part.solve(*(next(rest) for _ in part.counts)) for part in parts]
        indices = {index: value for found, _ in solved for index, value in found.items()}
        exists = b.all(condition for _, condition in solved)
        return either(b, exists, lambda: total(indices, reduced), [neutral])[0]

    subscripts = [part.subscript for part in parts]
    shape = ir.indexed_shape(array, tuple(subscripts))
    while subscripts and subscripts[-1] == whole(array.shape[len(subscripts) - 1]):
        subscripts.pop()

    def updated() -> Sequence[Var]:
        new = values = _mapped(b, [count for part in parts for count in part.counts], element)
        if isinstance(values, Var) and values.shape != shape:
            new = values = b.emit(ir.Reshape(values, shape))
        if fills.scalar(array) != neutral:
            old = b.index(array, *subscripts) if subscripts else array

            def combined(*at: Var) -> Atom:
                return b.apply(
                    combine, *(b.index(each, *at) if at else each for each in (old, values))
                )

            new = _mapped(b, shape, combined)
        return [
            b.emit(ir.Update(array, tuple(subscripts), new) if subscripts or pin else ir.Same(new))
        ]

    valid = b.all(part.valid for part in parts)
    return updated()[0] if valid == TRUE else either(b, valid, updated, [array])[0]


def _histogram(b: FoldingBuilder, plan: _Plan, array: Var, arrays: dict[Var, Var]) -> Var:
    update, ((index, count),) = plan.site.update, plan.site.axes.items()
    assert update.combine
    remark("update as a histogram", b.span)
    neutral, at = neutral_of(update.combine, array.scalar), positions_of(update)

    def write(i: Var) -> Sequence[Atom]:
        names = Substitution({index: i}, renaming=True)
        nowhere = [*[MINUS_ONE] * len(at), neutral]
        return follow(
            b, plan.steps, names, arrays, lambda: names.atoms([*at, update.value]), nowhere
        )

    output = ir.Hist(operator_of(update.combine, array.scalar), (neutral,), (array,), len(at))
    return b.parallel([count], b.body([Var(I64)], write), [output])[0]
