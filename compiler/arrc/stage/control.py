"""Branches and loops over structured values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from arrc.ir import nodes as ir
from arrc.ir.prims import LT
from arrc.ir.types import I64, Atom, Const, Var
from arrc.stage.emitter import Emitter, Staging
from arrc.stage.values import Value, atom, leaves, rebuild

# A longer chain of alternatives is not nested one inside the other, as passes recurse on nesting.
_MAX_CHAIN = 12


def first_that_holds(e: Emitter, tests: Sequence[Staging], arms: Sequence[Staging]) -> Value:
    """The arm of the first test that holds; or else the last arm, which has no test."""
    if len(tests) > _MAX_CHAIN:
        return _dispatch(e, atom(_search(e, tests, 0, len(tests))), arms, 0, len(arms))
    if not tests:
        return arms[0]()
    return e.choose(atom(tests[0]()), arms[0], partial(first_that_holds, e, tests[1:], arms[1:]))


def _search(e: Emitter, tests: Sequence[Staging], start: int, end: int) -> Value:
    """The position of the first test in a range that holds, or `end`. Later ones do not run."""
    if end - start == 1:
        return e.select(atom(tests[start]()), Const(I64, start), Const(I64, end))
    middle = (start + end) // 2
    early = atom(_search(e, tests, start, middle))
    found = e.apply(LT, early, Const(I64, middle))
    return e.choose(found, lambda: early, partial(_search, e, tests, middle, end))


def _dispatch(e: Emitter, chosen: Atom, arms: Sequence[Staging], start: int, end: int) -> Value:
    if end - start == 1:
        return arms[start]()
    middle = (start + end) // 2
    return e.choose(
        e.apply(LT, chosen, Const(I64, middle)),
        partial(_dispatch, e, chosen, arms, start, middle),
        partial(_dispatch, e, chosen, arms, middle, end),
    )


def repeat(
    e: Emitter,
    initial: Value,
    step: Callable[[Var, Value], Value],
    count: Atom | None,
    resizes: bool,
) -> Value:
    """A loop of `step(counter, state)`. Without a `count`, it runs while the first leaf is true.

    Unless it `resizes`, the types promise that the state keeps its shapes.
    """

    def iteration(counter: Var, *state: Var) -> list[Atom]:
        e.assume_sizes([size for leaf in state for size in leaf.shape])
        return leaves(step(counter, rebuild(initial, state)))

    atoms, condition = leaves(initial), None if count else 0
    if resizes:
        return rebuild(initial, e.loop(atoms, iteration, count, condition))
    body = e.body([Var(count.type if count else I64), *(Var(a.type) for a in atoms)], iteration)
    results = [Var(param.type) for param in body.params[1:]]
    return rebuild(initial, e.add(results, ir.Loop(count, condition, tuple(atoms), body)))
