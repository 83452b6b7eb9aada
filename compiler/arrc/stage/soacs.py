"""The parallel array combinators, each as one `Parallel` statement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from arrc.ir import nodes as ir
from arrc.ir.builder import binds
from arrc.ir.prims import NOT
from arrc.ir.types import FALSE, I64, TRUE, ZERO, Atom, Var, as_var
from arrc.stage.emitter import Emitter
from arrc.stage.values import Value, atom, call, leaves, length, map_leaves, rebuild, tuple_of

Shape = tuple[Atom, ...]
Body = Callable[[Var], Value]
Declared = Callable[[], Sequence[Sequence[Atom | None]]]


def row(e: Emitter, array: Value, i: Atom) -> Value:
    """An element at a position that is known to be in bounds."""
    return map_leaves(lambda leaf: e.index(leaf, i), array)


def _body(e: Emitter, element_at: Body) -> tuple[ir.Body, Value]:
    i, inner = Var(I64), e.attributes - {"sequential_outer"}
    with e.under(inner | {"sequential"} if "sequential_inner" in inner else inner), e.kernel():
        return e.capture(lambda: element_at(i), i)


def _parallel(
    e: Emitter,
    count: Atom,
    body: ir.Body,
    outputs: Sequence[ir.Output],
    rows: Sequence[Shape] | None = None,
) -> tuple[Var, ...]:
    sequential = not e.attributes.isdisjoint(("sequential", "sequential_outer"))
    return e.parallel([count], body, outputs, rows, sequential)


def tabulate(e: Emitter, count: Atom, element_at: Body, declared: Declared | None = None) -> Value:
    """`declared` gives the rows' shapes by their type, for when only the body computes them."""
    body, element = _body(e, element_at)
    rows = [result.shape for result in body.results]
    if any(rows):
        outside = _sizes_outside(e, count, body, declared)
        rows = [tuple(outside[size] for size in shape) for shape in rows]
    return rebuild(element, _parallel(e, count, body, [ir.Map()] * len(rows), rows))


def _sizes_outside(
    e: Emitter, count: Atom, body: ir.Body, declared: Declared | None
) -> dict[Atom, Atom]:
    """For each size of the body's results, an equal one that is known before the body runs."""
    inner, sizes = binds(body), [size for result in body.results for size in result.shape]
    found: dict[Atom, Atom] = {}
    for size in dict.fromkeys(sizes):
        if hoisted := e.hoist_sizes(body, [size]) if size in inner else [size]:
            found[size] = hoisted[0]
    if declared and not found.keys() >= set(sizes):
        by_type = zip(sizes, (size for shape in declared() for size in shape), strict=True)
        found = {size: outer for size, outer in by_type if outer} | found
    if hidden := tuple(size for size in dict.fromkeys(sizes) if size not in found):
        first_row = ir.Body(body.params, body.statements, hidden)
        measured = e.choose(
            e.equal(count, ZERO),
            lambda: tuple_of([ZERO] * len(hidden)),
            lambda: tuple_of(e.inline(first_row, [ZERO])),
        )
        found.update(zip(hidden, leaves(measured)))
    return {size: e.clamped_size(outer) for size, outer in found.items()}


def operator(e: Emitter, function: Value, neutral: Value) -> ir.Body:
    left, right = (map_leaves(lambda leaf: Var(leaf.type), neutral) for _ in "lr")
    params = map(as_var, leaves(left, right))
    with e.kernel():
        return e.capture(lambda: call(function, left, right), *params)[0]


def reduce(e: Emitter, op: Value, neutral: Value, array: Value, commutative: bool = False) -> Value:
    output = ir.Reduce(operator(e, op, neutral), tuple(leaves(neutral)), commutative)
    body, _ = _body(e, lambda i: row(e, array, i))
    return rebuild(neutral, _parallel(e, length(array), body, [output]))


def scan(e: Emitter, op: Value, neutral: Value, array: Value) -> Value:
    output = ir.Scan(operator(e, op, neutral), tuple(leaves(neutral)))
    body, _ = _body(e, lambda i: row(e, array, i))
    return rebuild(neutral, _parallel(e, length(array), body, [output]))


def scatter(e: Emitter, target: Value, positions: Value, values: Value) -> Value:
    def writes(i: Var) -> Value:
        position = row(e, positions, i)
        return tuple_of(v for leaf in leaves(values) for v in (position, e.index(leaf, i)))

    rank = len(leaves(positions))
    outputs = [ir.Scatter((as_var(leaf),), rank) for leaf in leaves(target)]
    return rebuild(target, _parallel(e, length(values), _body(e, writes)[0], outputs))


def histogram(
    e: Emitter, bins: Value, op: Value, neutral: Value, positions: Value, values: Value
) -> Value:
    into, rank = tuple(map(as_var, leaves(bins))), len(leaves(positions))
    output = ir.Hist(operator(e, op, neutral), tuple(leaves(neutral)), into, rank)
    body, _ = _body(e, lambda i: row(e, tuple_of((positions, values)), i))
    return rebuild(bins, _parallel(e, length(values), body, [output]))


def partition(e: Emitter, predicates: Sequence[Value], array: Value, rest: bool) -> list[Value]:
    """For each predicate, the elements for which it is the first to hold; then perhaps the rest.

    A `Filter` keeps only scalars, so rows are gathered afterwards by their positions.
    """
    gathers = any(len(leaf.shape) > 1 for leaf in leaves(array))

    def classify(i: Var) -> Value:
        element = row(e, array, i)
        kept = i if gathers else element
        parts: list[Value] = []
        unclaimed: Atom = TRUE
        for predicate in predicates:
            holds = atom(e.choose(unclaimed, partial(call, predicate, element), lambda: FALSE))
            parts += [holds, kept]
            if rest:
                unclaimed = e.all([unclaimed, e.apply(NOT, holds)])
        return tuple_of([*parts, unclaimed, kept] if rest else parts)

    width = 1 if gathers else len(leaves(array))
    outputs = [ir.Filter(width)] * (len(predicates) + rest)
    results = _parallel(e, length(array), _body(e, classify)[0], outputs)
    groups = [results[k + 1 : k + 1 + width] for k in range(0, len(results), 1 + width)]
    return [_gather(e, array, group[0]) if gathers else rebuild(array, group) for group in groups]


def _gather(e: Emitter, array: Value, positions: Var) -> Value:
    return tabulate(e, length(positions), lambda i: row(e, array, e.index(positions, i)))
