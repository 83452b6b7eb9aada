"""Where each array lies, and for how long a body needs each block.

An array's *home* is a variable: an allocation, a `Blank`, a parameter, a constant, or a *choice*,
which is a branch's result or a loop's state whose block is decided at run time.
"""

from __future__ import annotations

from collections.abc import Iterator

from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, free_vars
from arrc.ir.types import Atom, Scalar, Var, as_var


class Homes:
    """`options` gives the variables that each choice is between, and `ops` every definition."""

    def __init__(self, block: ir.Body | None = None) -> None:
        self.options: dict[Var, list[Var]] = {}
        self.ops: dict[Atom, ir.Op] = {}
        self._lender: dict[Var, Var] = {}
        self._same: dict[Var, Var] = {}
        self._lifetimes: dict[ir.Body, Lifetimes] = {}
        self._holders: dict[ir.Statement, dict[Var, list[Var]]] = {}
        if block:
            self._visit(block)

    def of(self, array: Atom) -> Var:
        return _follow(self._lender, as_var(array))

    def whole(self, array: Atom) -> Var:
        """The first name of these very elements in this very layout, whatever was written since."""
        return _follow(self._same, as_var(array))

    def used_by(self, code: ir.Statement | ir.Body) -> Iterator[Var]:
        return (self.of(var) for var in free_vars(code) if not isinstance(var.type, Scalar))

    def lifetimes(self, block: ir.Body) -> Lifetimes:
        if block not in self._lifetimes:
            self._lifetimes[block] = Lifetimes(block, self)
        return self._lifetimes[block]

    def _visit(self, block: ir.Body) -> None:
        for statement in block.statements:
            for inner in bodies_of(statement.op):
                self._visit(inner)
            self.note(statement)

    def lend(self, borrower: Var, lender: Atom, whole: bool = False) -> None:
        if not isinstance(borrower.type, Scalar):
            self._lender[borrower] = self.of(lender)
            if whole:
                self._same[borrower] = self.whole(lender)

    def note(self, statement: ir.Statement) -> None:
        """Learns from a statement, after those inside it."""
        results, op = statement.results, statement.op
        for result in results:
            self.ops[result] = op
        match op:
            case ir.Same(source) | ir.Update(source):
                self.lend(results[0], source, whole=True)
            case ir.Reshape(array, shape):
                self.lend(results[0], array, whole=len(shape) == len(array.shape))
            case ir.Index(source) | ir.Transpose(source) | ir.Place(source):
                self.lend(results[0], source)
            case ir.If():
                for result, left, right in zip(results, op.then.results, op.otherwise.results):
                    if not isinstance(result.type, Scalar):
                        self._branch(result, as_var(left), as_var(right))
            case ir.Loop():
                for result, *chain in zip(results, op.state, op.initial, op.body.results):
                    if not isinstance(result.type, Scalar):
                        self._loop(result, *map(as_var, chain))
            case ir.Parallel():
                for channel in op.channels(results):
                    arrays = [result for result in channel.results if result.is_array]
                    for array, into in zip(arrays, channel.output.into):
                        self.lend(array, into, whole=not isinstance(channel.output, ir.Filter))

    def _branch(self, result: Var, left: Var, right: Var) -> None:
        if self.of(left) is self.of(right):
            self.lend(result, left, whole=self.whole(left) is self.whole(right))
        else:
            self.options[result] = [left, right]

    def _loop(self, result: Var, param: Var, first: Var, following: Var) -> None:
        if self.of(following) is param:
            whole = self.whole(following) is param
            self.lend(param, first, whole)
            self.lend(result, first, whole)
        else:
            self.options[param] = [first, following]
            self.options[result] = [param]

    def possible(self, home: Var, within: set[Var] | None = None) -> list[Var]:
        """A home and all that it may stand for. Only choices in `within` are opened, if given."""
        found, seen = [home], {home}
        for choice in found:
            if within is None or choice in within:
                for option in map(self.of, self.options.get(choice, ())):
                    if option not in seen:
                        seen.add(option)
                        found.append(option)
        return found

    def holders(self, loop: ir.Statement) -> dict[Var, list[Var]]:
        """For each home, the loop's states that may be in it."""
        assert isinstance(loop.op, ir.Loop)
        if loop not in self._holders:
            found, choices = self._holders.setdefault(loop, {}), self.choices_in(loop)
            for param in filter(choices.__contains__, loop.op.state):
                for home in self.possible(param, choices):
                    found.setdefault(home, []).append(param)
        return self._holders[loop]

    def choices_in(self, statement: ir.Statement) -> set[Var]:
        """The choices that a statement makes, at any depth."""
        op, found = statement.op, {r for r in statement.results if r in self.options}
        if isinstance(op, (ir.If, ir.Loop)):
            for block in bodies_of(op):
                found.update(param for param in block.params if param in self.options)
                found.update(*map(self.choices_in, block.statements))
        return found


def _follow(links: dict[Var, Var], var: Var) -> Var:
    while var in links:
        var = links[var]
    return var


class Lifetimes:
    """Positions among one body's statements; its results are used after the last of them.

    `first` and `last_use` go by the statements that touch a home itself. `last` also counts the
    uses of its `heirs`, the body's choices that may be that home. `placed` gives the array that
    the body puts in each of its own `allocations`.
    """

    def __init__(self, block: ir.Body, homes: Homes) -> None:
        self.block, self.homes = block, homes
        self.end = len(block.statements)
        self.first: dict[Var, int] = {}
        self.last_use: dict[Var, int] = {}
        self.heirs: dict[Var, list[Var]] = {}
        self.allocations: dict[Var, ir.Alloc] = {}
        self.placed: dict[Var, Var] = {}
        for position, statement in enumerate(block.statements):
            match statement.op:
                case ir.Alloc() as alloc:
                    self.allocations[statement.results[0]] = alloc
                case ir.Place(memory) if memory in self.allocations:
                    self.placed[memory] = statement.results[0]
            if not isinstance(statement.op, ir.Apply) and not is_view(statement):
                for home in homes.used_by(statement):
                    self.first.setdefault(home, position)
                    self.last_use[home] = position
        for result in block.results:
            if not isinstance(result.type, Scalar):
                self.first.setdefault(homes.of(result), self.end)
                self.last_use[homes.of(result)] = self.end
        self.last = dict(self.last_use)
        for statement in reversed(block.statements):
            if isinstance(statement.op, (ir.If, ir.Loop)):
                self._inherit(statement)

    def _inherit(self, statement: ir.Statement) -> None:
        choices = self.homes.choices_in(statement)
        for heir in filter(choices.__contains__, statement.results):
            for home in self.homes.possible(heir, choices)[1:]:
                self.heirs.setdefault(home, []).append(heir)
                self.last[home] = max(self.last.get(home, -1), self.last.get(heir, -1))

    def bequest(self, position: int, state: Var) -> Var | None:
        """The body's own block with a state's initial value, if only that state needs it."""
        statement, homes = self.block.statements[position], self.homes
        loop = statement.op
        assert isinstance(loop, ir.Loop)
        k = loop.state.index(state)
        home = homes.of(loop.initial[k])
        if home not in self.allocations:
            return None
        others = [homes.of(v) for j, v in enumerate(loop.initial) if v.is_array and j != k]
        shared = home in others or home in homes.used_by(loop.body)
        private = self.last_use[home] == position and self.heirs[home] == [statement.results[k]]
        return home if private and not shared else None


def is_view(statement: ir.Statement) -> bool:
    """Whether a statement only gives an address, and touches no element."""
    kinds = (ir.Same, ir.Index, ir.Transpose, ir.Reshape, ir.Place)
    return isinstance(statement.op, kinds) and statement.results[0].is_array
