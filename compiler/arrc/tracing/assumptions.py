"""Guards: what a trace assumes about its arguments' sizes, and the test of new arguments.

Sizes stay symbolic. But whether two of them are equal, or one is 1 and stretches, decides which
code is good. Tracing settles such questions by the arguments at hand, and its code then serves all
arguments that give the same answers.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from arrc.ir import nodes as ir
from arrc.ir.prims import DomainError
from arrc.ir.types import Atom, Const, Var

Values: TypeAlias = dict[Var, Const]


def _evaluate(op: ir.Apply, values: Values) -> Const | None:
    operands = [arg if isinstance(arg, Const) else values.get(arg) for arg in op.args]
    known = [operand for operand in operands if operand is not None]
    try:
        return op.prim.fold(op.type, known) if len(known) == len(operands) else None
    except DomainError:
        return None


def _observed(params: Iterable[Var], leaves: Iterable[Any]) -> Values:
    """The lengths of the arrays and the values of the integers."""
    values = {}
    for param, leaf in zip(params, leaves):
        for dim, length in zip(param.shape, leaf.shape):
            if isinstance(dim, Var):
                values[dim] = Const(dim.scalar, length)
        if not param.is_array and param.scalar.is_integer:
            values[param] = Const(param.scalar, leaf)
    return values


@dataclass(frozen=True, slots=True)
class Guard:
    """Code is right for those arguments from which `steps` compute the same `answers`."""

    params: tuple[Var, ...]
    steps: tuple[tuple[Var, ir.Apply], ...]
    answers: Values

    def admits(self, leaves: Sequence[Any]) -> bool:
        values = _observed(self.params, leaves)
        for result, op in self.steps:
            if value := _evaluate(op, values):
                values[result] = value
        return all(values.get(question) == answer for question, answer in self.answers.items())


class Assumptions:
    """Without example `leaves`, only constants settle a question."""

    def __init__(self, params: Sequence[Var], leaves: Sequence[Any] = ()) -> None:
        self._params = tuple(params)
        self._values = _observed(params, leaves)
        self._steps: dict[Var, ir.Apply] = {}
        self._answers: Values = {}
        self._dims = {dim for param in params for dim in param.shape}
        self._merged: dict[Var, Atom] = {}

    def note(self, result: Var, op: ir.Apply) -> None:
        if not op.type.is_float and (value := _evaluate(op, self._values)):
            self._values[result], self._steps[result] = value, op

    def example(self, atom: Atom) -> Const | None:
        return atom if isinstance(atom, Const) else self._values.get(atom)

    def settle(self, question: Atom) -> Atom:
        """The answer for the example, which the code then relies on; else the question itself."""
        if isinstance(question, Var) and question in self._values:
            return self._answers.setdefault(question, self._values[question])
        return question

    def merge(self, first: Atom, second: Atom) -> None:
        """Makes one size of two arguments' dimensions that are settled to be equal."""
        first, second = self._representative(first), self._representative(second)
        if first != second and first in self._dims and second in self._dims:
            assert isinstance(second, Var)
            self._merged[second] = first

    def _representative(self, size: Atom) -> Atom:
        while isinstance(size, Var) and size in self._merged:
            size = self._merged[size]
        return size

    def merged_sizes(self) -> dict[Var, Atom]:
        return {size: self._representative(size) for size in self._merged}

    def guard(self) -> Guard:
        needed: set[Atom] = set(self._answers)
        steps = []
        for result, op in reversed(self._steps.items()):
            if result in needed:
                steps.append((result, op))
                needed.update(op.args)
        return Guard(self._params, tuple(reversed(steps)), self._answers)
