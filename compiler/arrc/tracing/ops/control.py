"""Branches, loops and barriers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from arrc.ir import nodes as ir
from arrc.ir.traverse import Substitution
from arrc.ir.types import BOOL, I64, Atom, Scalar, Var, array_of
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import current
from arrc.tracing.ops.folds import ignore
from arrc.tracing.ops.lambdas import invoke
from arrc.tracing.ops.shapes import Lambda
from arrc.tracing.scalars import Operand, promoted
from arrc.tracing.values import (
    Traced,
    atoms,
    described,
    operand,
    operands,
    operation,
    scalar_of,
    where,
    wrapped,
)


@operation
def cond(condition: Any, then: Any, otherwise: Any) -> Any:
    """`then` if the condition holds, else `otherwise`: scalars, arrays or tuples of them.

    Both are values, not functions, yet only the one that is picked is computed. With an array of
    conditions this is `np.where`.
    """
    g = current()
    if callable(then) or callable(otherwise):
        g.fail("`cond` takes two values, not functions", "Only the one that is picked is computed.")
    then, otherwise = _as_index(then, otherwise), _as_index(otherwise, then)
    test, pairs = operand(condition).atom, list(zip(operands(then), operands(otherwise)))
    if test.scalar is not BOOL:
        g.fail(f"the condition must be a bool, but is {described(condition)}")
    ranks_differ = not test.shape and any(len(a.atom.shape) != len(b.atom.shape) for a, b in pairs)
    if ranks_differ or trees.outline(then) != trees.outline(otherwise):
        g.fail(f"the branches differ: one is {described(then)}, the other {described(otherwise)}")
    if test.shape:
        sides = zip(trees.leaves(then), trees.leaves(otherwise))
        return trees.rebuild(then, (where(condition, a, b) for a, b in sides))
    first, second = (
        [arrays.converted(g, pair[k], promoted(pair)) for pair in pairs] for k in (0, 1)
    )
    second = [arrays.with_sizes_of(g, b, a) for a, b in zip(first, second)]
    weak = (a.weak and b.weak for a, b in pairs)
    return trees.rebuild(then, map(Traced, g.choose(test, first, second), weak))


def _as_index(branch: Any, other: Any) -> Any:
    """`ignore` stands for an index of any rank."""
    if type(branch) is int and branch == ignore and isinstance(other, tuple):
        return (ignore,) * len(other)
    return branch


@operation
def while_loop(condition: Lambda, step: Lambda, initial: Any) -> Any:
    """Replaces the state by `step(state)` for as long as `condition(state)` holds.

    The state is a scalar, an array or a tuple of them. It keeps its types, but that a Python number
    takes the type that `step` gives it, and its arrays may change in size.
    """
    g = current()
    initial = tuple(initial) if isinstance(initial, list) else initial
    loop = _Loop(condition, step, initial)
    while (body := loop.trace()) is None:
        pass
    start = [
        arrays.converted(g, given, part.atom.scalar) for given, part in zip(loop.given, loop.state)
    ]
    sizes = [start[k].shape[axis] for k, axis in loop.varying]
    op = ir.Loop(None, 0, (loop.continues(start), *sizes, *start), body)
    results = g.add(Substitution(renaming=True).binders(op.state), op)[1 + len(sizes) :]
    return trees.rebuild(initial, map(Traced, results, (weak for _, weak in loop.state)))


class _Loop:
    """Finds the state's types by trial: they only widen, and sizes only become `varying`."""

    def __init__(self, condition: Lambda, step: Lambda, initial: Any) -> None:
        self.g, self.condition, self.step, self.like = current(), condition, step, initial
        self.given = operands(initial)
        self.state = list(self.given)
        self.varying: list[tuple[int, int]] = []

    def value(self, parts: Sequence[Atom]) -> Any:
        return trees.rebuild(self.like, map(Traced, parts, (weak for _, weak in self.state)))

    def continues(self, parts: Sequence[Atom]) -> Atom:
        return scalar_of(invoke(self.condition, self.value(parts)), BOOL, "the loop's condition")

    def trace(self) -> ir.Body | None:
        """The body, unless it shows that the state's types must change."""
        sizes = {place: Var(I64) for place in self.varying}

        def parameter(k: int, type: Scalar) -> Var:
            shape = enumerate(self.given[k].atom.shape)
            return Var(array_of(type, tuple(sizes.get((k, axis), n) for axis, n in shape)))

        params = [parameter(k, part.atom.scalar) for k, part in enumerate(self.state)]
        body = self.g.body([Var(I64), Var(BOOL), *sizes.values(), *params], self.round)
        return body if body.results else None

    def round(self, *params: Var) -> Sequence[Atom]:
        g, before = self.g, params[2 + len(self.varying) :]
        result = invoke(self.step, self.value(before))
        after, state = operands(result), list(self.state)
        matches = trees.outline(result) == trees.outline(self.like)
        for k, (old, new) in enumerate(zip(state, after)):
            type = promoted([old, new])
            kept = old.weak or type is old.atom.scalar is (type if new.weak else new.atom.scalar)
            matches &= kept and len(old.atom.shape) == len(new.atom.shape)
            self.state[k] = Operand(Var(array_of(type, old.atom.shape)), old.weak and new.weak)
        if not matches:
            g.fail(
                f"the loop's state is {described(wrapped(self.like, before))}, "
                f"but its step returns {described(result)}",
                "The state must keep its type; `.astype(...)` converts a value.",
            )
        if any(
            (a.atom.scalar, a.weak) != (b.atom.scalar, b.weak) for a, b in zip(state, self.state)
        ):
            return ()
        parts = [
            arrays.with_sizes_of(g, arrays.converted(g, new, old.scalar), old)
            for new, old in zip(after, before)
        ]
        changed = [
            (k, axis)
            for k, (old, new) in enumerate(zip(before, parts))
            for axis, (a, b) in enumerate(zip(old.shape, new.shape))
            if a != b and (k, axis) not in self.varying
        ]
        self.varying += changed
        if changed:
            return ()
        return self.continues(parts), *(parts[k].shape[axis] for k, axis in self.varying), *parts


@operation
def compute(array: Any) -> Any:
    """The array, written to memory: what makes it is not fused with what reads it."""
    g = current()
    return wrapped(array, (g.emit(ir.Same(a, opaque=True)) if a.shape else a for a in atoms(array)))


def pipe(first: Lambda, second: Lambda, *arrays: Any) -> Any:
    """The function that applies `first` and then `second`, with no fusion between them.

    Given arrays too, it is applied to them at once.
    """

    @operation
    def piped(*args: Any) -> Any:
        return invoke(second, compute(invoke(first, *args)))

    return piped(*arrays) if arrays else piped
