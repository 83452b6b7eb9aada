"""Storage analysis: the root that each array is stored in.

    a = alloc n; xs = place in a
    row = xs[i]; ys = xs with [0] = 1      the root of xs, row and ys is a
    zs = if c then ys else other           zs is its own root: a choice between the two

A *root* is an allocation, a `Blank`, a parameter, a constant, a call's result or a *choice*, which
is a result or a loop's state that may be in another's buffer, as decided at run time. Unlike an
alias's origin, a root outlasts an overwrite.
"""

from __future__ import annotations

from collections.abc import Iterator

from arrc.ir import nodes as ir
from arrc.ir.analysis.views import sharing
from arrc.ir.traverse import bodies_of, free_vars
from arrc.ir.types import Atom, Scalar, Var, as_var


class Storage:
    """`options` gives the variables that each choice is between, and `ops` every definition."""

    def __init__(self, body: ir.Body | None = None) -> None:
        self.options: dict[Var, list[Var]] = {}
        self.ops: dict[Atom, ir.Op] = {}
        self._inside: dict[Var, Var] = {}
        self._same: dict[Var, Var] = {}
        self._holders: dict[ir.Statement, dict[Var, list[Var]]] = {}
        if body:
            self.visit(body)

    def root(self, array: Atom) -> Var:
        return _follow(self._inside, as_var(array))

    def whole(self, array: Atom) -> Var:
        """The first name of these very elements in this very layout, whatever was written since."""
        return _follow(self._same, as_var(array))

    def used_by(self, code: ir.Statement | ir.Body) -> Iterator[Var]:
        return (self.root(var) for var in free_vars(code) if not isinstance(var.type, Scalar))

    def visit(self, body: ir.Body) -> None:
        for statement in body.statements:
            for inner in bodies_of(statement.op):
                self.visit(inner)
            self.note(statement)

    def share(self, array: Var, source: Atom, whole: bool = False) -> None:
        """Records that `array` is stored where `source` is."""
        self._inside[array] = self.root(source)
        if whole:
            self._same[array] = self.whole(source)

    def note(self, statement: ir.Statement) -> None:
        """Learns from a statement, after those inside it."""
        results, op = statement.results, statement.op
        for result in results:
            self.ops[result] = op
        for shared in sharing(statement):
            self.share(shared.result, shared.source, shared.whole)
        if isinstance(op, ir.If):
            for result, left, right in zip(results, op.then.results, op.otherwise.results):
                if not isinstance(result.type, Scalar):
                    self.branch(result, as_var(left), as_var(right))
        elif isinstance(op, ir.Call):
            self._call(results, op)
        elif isinstance(op, ir.Loop):
            for result, *chain in zip(results, op.state, op.initial, op.body.results):
                if not isinstance(result.type, Scalar):
                    self._loop(result, *map(as_var, chain))

    def branch(self, result: Var, left: Var, right: Var) -> None:
        if self.root(left) is self.root(right):
            self.share(result, left, whole=self.whole(left) is self.whole(right))
        else:
            self.options[result] = [left, right]

    def _call(self, results: tuple[Var, ...], op: ir.Call) -> None:
        summary = op.function.summary
        for result, shared in zip(results, summary.aliases):
            passed = sorted(k for k in shared | summary.consumes if k < len(op.args))
            if result.is_array and passed:
                self.options[result] = [as_var(op.args[k]) for k in passed]

    def _loop(self, result: Var, param: Var, first: Var, following: Var) -> None:
        if self.root(following) is param:
            whole = self.whole(following) is param
            self.share(param, first, whole)
            self.share(result, first, whole)
        else:
            self.options[param] = [first, following]
            self.options[result] = [param]

    def possible(self, root: Var, within: set[Var] | None = None) -> list[Var]:
        """A root and all that it may stand for. Only choices in `within` are opened, if given."""
        found, seen = [root], {root}
        for choice in found:
            if within is None or choice in within:
                for option in map(self.root, self.options.get(choice, ())):
                    if option not in seen:
                        seen.add(option)
                        found.append(option)
        return found

    def holders(self, loop: ir.Statement) -> dict[Var, list[Var]]:
        """For each root, the loop's states that may be stored in it."""
        assert isinstance(loop.op, ir.Loop)
        if loop not in self._holders:
            found, choices = self._holders.setdefault(loop, {}), self.choices_in(loop)
            for param in filter(choices.__contains__, loop.op.state):
                for root in self.possible(param, choices):
                    found.setdefault(root, []).append(param)
        return self._holders[loop]

    def choices_in(self, statement: ir.Statement) -> set[Var]:
        """The choices that a statement makes, at any depth."""
        op, found = statement.op, {r for r in statement.results if r in self.options}
        if isinstance(op, (ir.If, ir.Loop)):
            for body in bodies_of(op):
                found.update(param for param in body.params if param in self.options)
                found.update(*map(self.choices_in, body.statements))
        return found


def _follow(links: dict[Var, Var], var: Var) -> Var:
    while var in links:
        var = links[var]
    return var
