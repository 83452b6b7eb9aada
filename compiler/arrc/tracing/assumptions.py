"""Guards: what a trace assumes about its arguments, and the test of new arguments.

Sizes and numbers stay symbolic. But whether two sizes are equal, or an index is in bounds, decides
which code is good, and Python sometimes needs a number itself. Tracing settles such questions by
the arguments at hand, and its code then serves all arguments that give the same answers.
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
    """The lengths of the arrays and the values of the scalars."""
    values = {}
    for param, leaf in zip(params, leaves):
        for dim, length in zip(param.shape, leaf.shape):
            if isinstance(dim, Var):
                values[dim] = Const(dim.scalar, length)
        if not param.is_array:
            values[param] = Const(param.scalar, leaf)
    return values


@dataclass(frozen=True, slots=True)
class Guard:
    """Code is right for those arguments from which `steps` compute the same `answers`.

    It is `integral` if it looks only at sizes and integers.
    """

    params: tuple[Var, ...]
    steps: tuple[tuple[Var, ir.Apply], ...]
    answers: Values
    integral: bool

    def admits(self, leaves: Sequence[Any]) -> bool:
        values = _observed(self.params, leaves)
        for result, op in self.steps:
            if value := _evaluate(op, values):
                values[result] = value
        return all(values.get(question) == answer for question, answer in self.answers.items())


class Assumptions:
    """Without example `leaves`, only constants settle a question.

    What depends on a float is settled only on demand: it changes from call to call, and compiled
    code may round it otherwise.
    """

    def __init__(self, params: Sequence[Var], leaves: Sequence[Any] = ()) -> None:
        self._params = tuple(params)
        self._values = _observed(params, leaves)
        self._inexact = {var for var in self._values if not var.scalar.is_integer}
        self._steps: dict[Var, ir.Apply] = {}
        self._answers: Values = {}
        inputs = [*(dim for param in params for dim in param.shape), *params]
        self._ages: dict[Atom, int] = {atom: k for k, atom in enumerate(dict.fromkeys(inputs))}
        self._merged: dict[Atom, Atom] = {}

    def note(self, result: Var, op: ir.Apply) -> None:
        if value := _evaluate(op, self._values):
            self._values[result], self._steps[result] = value, op
            self._ages[result] = len(self._ages)
            if op.type.is_float or not self._inexact.isdisjoint(op.args):
                self._inexact.add(result)

    def example(self, atom: Atom) -> Const | None:
        """The value for the arguments at hand, if it follows from their sizes and integers."""
        if isinstance(atom, Const):
            return atom
        return None if atom in self._inexact else self._values.get(atom)

    def settle(self, question: Atom) -> Atom:
        """The answer for the example, which the code then relies on; else the question itself."""
        return (self.example(question) and self.specialise(question)) or question

    def specialise(self, atom: Atom) -> Const | None:
        """Makes a constant of whatever follows from the arguments' sizes and scalars."""
        if isinstance(atom, Const):
            return atom
        if atom not in self._values:
            return None
        value = self._answers[atom] = self._values[atom]
        self.merge(atom, value)
        return value

    def merge(self, *atoms: Atom) -> None:
        """Lets the oldest of some atoms that are settled to be equal stand for all of them."""
        first, *rest = sorted(map(self.representative, atoms), key=lambda a: self._ages.get(a, -1))
        if all(isinstance(atom, Const) or atom in self._values for atom in atoms):
            self._merged.update((atom, first) for atom in rest if atom != first)

    def representative(self, atom: Atom) -> Atom:
        while atom in self._merged:
            atom = self._merged[atom]
        return atom

    def guard(self) -> Guard:
        needed: set[Atom] = set(self._answers)
        steps = []
        for result, op in reversed(self._steps.items()):
            if result in needed:
                steps.append((result, op))
                needed.update(op.args)
        integral = self._inexact.isdisjoint(p for p in self._params if p in needed)
        return Guard(self._params, tuple(reversed(steps)), self._answers, integral)
