"""What a rewrite rule is, and what it may ask about the code before its statement."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from arrc.ir import nodes as ir
from arrc.ir.analysis.aliases import Aliases
from arrc.ir.builder import Builder
from arrc.ir.prims import Prim
from arrc.ir.traverse import bodies_of, walk
from arrc.ir.types import Atom, Const, Var
from arrc.passes.simplify.ranges import Facts


class Bound(enum.Enum):
    """The answer of a rule that has itself emitted statements that bind the results."""

    BOUND = enum.auto()


BOUND = Bound.BOUND
Rewrite: TypeAlias = ir.Op | Var | Const | Bound | None


@dataclass(frozen=True, slots=True)
class Rule:
    """`apply` gives the atom or operation that replaces a statement's own, or None.

    What it emits on the way is simplified in turn. `subjects` are the node classes and the
    primitives that it is tried on.
    """

    subjects: tuple[type[ir.Node] | Prim, ...]
    apply: Callable[[Any, Context], Rewrite]


class Rules(list[Rule]):
    """A module's rules, in the order in which they are tried. Calling it makes a decorator."""

    def __call__(
        self, *subjects: type[ir.Node] | Prim
    ) -> Callable[[Callable[[Any, Context], Rewrite]], Rule]:
        def register(apply: Callable[[Any, Context], Rewrite]) -> Rule:
            self.append(Rule(subjects, apply))
            return self[-1]

        return register


class Context(Builder):
    """`statement` is the one being rewritten. `unsure` asks for another round."""

    statement: ir.Statement

    def __init__(self, function: ir.Function) -> None:
        super().__init__()
        self.definitions: dict[Atom, ir.Op] = {}
        self.facts = Facts(self.definitions)
        self._stable = _stable_arrays(function.body)
        self.unsure = False

    def definition(self, atom: Atom) -> ir.Op | None:
        return self.definitions.get(atom) if isinstance(atom, Var) else None

    def operands(self, atom: Atom, prim: Prim) -> tuple[Atom, ...]:
        """The operands of `prim`, if that is what gave `atom`; else nothing."""
        op = self.definition(atom)
        return op.args if isinstance(op, ir.Apply) and op.prim is prim else ()

    def is_stable(self, *atoms: Atom) -> bool:
        """Whether nothing ever overwrites these, so that they may be shared and read later."""
        if self._stable is None:
            return True
        for atom in atoms:
            if atom.is_array and not self._stable.get(atom):
                self.unsure |= atom not in self._stable
                return False
        return True

    def inherit(self, old: Var, new: Var) -> None:
        if self._stable and old in self._stable:
            self._stable[new] = self._stable[old]

    def bind(self, results: Iterable[Var], values: Iterable[Atom]) -> Bound:
        """Makes each result another name for its value. Sizes are bound before arrays."""
        for result, value in sorted(zip(results, values), key=lambda pair: pair[0].is_array):
            self.add([result], ir.Same(value))
        return BOUND

    def share(self, result: Var, view: Var, source: Var) -> ir.Op:
        """What gives a new array the contents of a view of `source`: a copy only if need be."""
        return ir.Same(view) if self.is_stable(result, source) else ir.Copy(view)


def _stable_arrays(body: ir.Body) -> dict[Atom, bool] | None:
    """For each array, whether its memory is never overwritten. None if that is true of all."""
    aliases = Aliases(body)
    if not aliases.consumed:
        return None
    overwritten = set(aliases.consumed)
    stable: dict[Atom, bool] = {param: param not in overwritten for param in body.params}
    for statement in walk(body):
        if isinstance(statement.op, ir.Loop):
            # A parameter may be the initial array, which may be overwritten after the loop.
            for param, *ends in zip(statement.op.state, statement.op.initial, statement.results):
                if not overwritten.isdisjoint(aliases.origins_of(ends)):
                    overwritten.add(param)
        params = (param for body in bodies_of(statement.op) for param in body.params)
        for var in (*statement.results, *params):
            if var.is_array:
                stable[var] = overwritten.isdisjoint(aliases.origins(var))
    return stable
