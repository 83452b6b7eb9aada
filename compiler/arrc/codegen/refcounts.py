"""Reference counting: which variables hold a reference to a buffer, and when they release it.

An allocation owns its buffer, and so do a call's result, a callee's parameter and a choice
(`ir/analysis/storage.py`). Every other array borrows from its root, which it keeps alive, or from
Python. An owner is released after its last use.
"""

from __future__ import annotations

from collections.abc import Iterable

from arrc.ir import nodes as ir
from arrc.ir.analysis.storage import Storage
from arrc.ir.traverse import free_vars
from arrc.ir.types import MEMORY, Atom, Scalar, Var


class Ownership(Storage):
    """`stranger` is an owner in another function: a callee's parameter, or a caller's result."""

    def __init__(self, function: ir.Function, owns_params: bool = False) -> None:
        arrays = {param for param in function.body.params if param.is_array}
        self.stranger = Var(MEMORY)
        self.owners = {self.stranger, *(arrays if owns_params else ())}
        self._uncounted = arrays - self.owners
        super().__init__(function.body)

    def owner(self, atom: Atom) -> Var | None:
        """The variable whose reference keeps `atom` alive."""
        root = self.root(atom) if isinstance(atom, Var) else None
        return root if root in self.owners else None

    def note(self, statement: ir.Statement) -> None:
        super().note(statement)
        results, op = statement.results, statement.op
        if isinstance(op, ir.Constant):
            self._uncounted.update(results)
        elif isinstance(op, (ir.Alloc, ir.Call)):
            self.owners.update(result for result in results if not isinstance(result.type, Scalar))
        elif isinstance(op, (ir.If, ir.Loop)):
            state = op.state if isinstance(op, ir.Loop) else ()
            self.owners.update(filter(self.options.__contains__, (*results, *state)))

    def branch(self, result: Var, left: Var, right: Var) -> None:
        if self._uncounted.issuperset(map(self.root, (left, right))):
            self.share(result, left)
        else:
            super().branch(result, left, right)

    def last_uses(self, body: ir.Body) -> dict[ir.Statement | None, list[Var]]:
        """The body's own owners by the statement after which they are dead.

        Under None are those that the body's results need, and unused parameters.
        """
        last: dict[Var, ir.Statement | None] = {p: None for p in body.params if p in self.owners}
        for statement in body.statements:
            if last:
                self._note(last, free_vars(statement), statement)
            last.update(
                {result: statement for result in statement.results if result in self.owners}
            )
        self._note(last, body.results, None)
        dying: dict[ir.Statement | None, list[Var]] = {}
        for owner, end in last.items():
            dying.setdefault(end, []).append(owner)
        return dying

    def _note(
        self, last: dict[Var, ir.Statement | None], used: Iterable[Atom], at: ir.Statement | None
    ) -> None:
        last.update({owner: at for owner in map(self.owner, used) if owner and owner in last})
