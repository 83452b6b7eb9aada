"""Which variables hold a counted reference to a block, and after which statement they let go.

An allocation owns its block, and so does a branch result or loop state whose block is decided at
run time. Every other array borrows from an owner, which it keeps alive, or from the caller.
"""

from __future__ import annotations

from collections.abc import Iterable

from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, free_vars
from arrc.ir.types import Atom, Scalar, Var


class Ownership:
    def __init__(self, function: ir.Function) -> None:
        self.owners: set[Var] = set()
        self._lender: dict[Var, Atom | None] = {}
        self.visit(function.body)

    def owner(self, atom: Atom | None) -> Var | None:
        """The variable whose reference keeps `atom` alive."""
        while isinstance(atom, Var) and atom not in self.owners:
            atom = self._lender.get(atom)
        return atom if isinstance(atom, Var) else None

    def last_uses(self, block: ir.Body) -> dict[ir.Statement | None, list[Var]]:
        """The block's own owners by the statement after which they are dead.

        Under None are those that the block's results need, and unused parameters.
        """
        last: dict[Var, ir.Statement | None] = {p: None for p in block.params if p in self.owners}
        for statement in block.statements:
            if last:
                self._note(last, free_vars(statement), statement)
            last.update(
                {result: statement for result in statement.results if result in self.owners}
            )
        self._note(last, block.results, None)
        dying: dict[ir.Statement | None, list[Var]] = {}
        for owner, end in last.items():
            dying.setdefault(end, []).append(owner)
        return dying

    def _note(
        self, last: dict[Var, ir.Statement | None], used: Iterable[Atom], at: ir.Statement | None
    ) -> None:
        last.update({owner: at for owner in map(self.owner, used) if owner and owner in last})

    def _borrow(self, borrower: Var, lender: Atom) -> None:
        if not isinstance(borrower.type, Scalar):
            self._lender[borrower] = self.owner(lender)

    def visit(self, block: ir.Body) -> None:
        for statement in block.statements:
            results, op = statement.results, statement.op
            if isinstance(op, ir.Loop):
                self.owners.update(var for var in op.state if not isinstance(var.type, Scalar))
            for inner in bodies_of(op):
                self.visit(inner)
            match op:
                case ir.Alloc():
                    self.owners.add(results[0])
                case ir.Same(source) | ir.Index(source) | ir.Update(source) | ir.Place(source):
                    self._borrow(results[0], source)
                case ir.Transpose(array) | ir.Reshape(array):
                    self._borrow(results[0], array)
                case ir.If():
                    for result, left, right in zip(results, op.then.results, op.otherwise.results):
                        if self.owner(left) is self.owner(right):
                            self._borrow(result, left)
                        else:
                            self.owners.add(result)
                case ir.Loop():
                    self._loop(op, results)
                case ir.Parallel():
                    for channel in op.channels(results):
                        arrays = [result for result in channel.results if result.is_array]
                        for result, into in zip(arrays, channel.output.into):
                            self._borrow(result, into)

    def _loop(self, op: ir.Loop, results: tuple[Var, ...]) -> None:
        stays = [self.owner(new) is param for param, new in zip(op.state, op.body.results)]
        for param, first, result, same_block in zip(op.state, op.initial, results, stays):
            if same_block:
                self.owners.remove(param)
                self._borrow(param, first)
                self._borrow(result, first)
            elif param in self.owners:
                self.owners.add(result)
