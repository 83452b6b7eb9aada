"""Code motion for short-circuiting: how early a body's statements could run.

    xs = map f ...                         k = i + 1
    k = i + 1                       ->     assert k < n
    assert k < n                           xs = map f ...        (can now be built in a[k])
    a with [k] = xs                        a with [k] = xs

Nothing moves unless `short_circuit` finds a use for it.
"""

from __future__ import annotations

from collections.abc import Sequence

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import is_effect
from arrc.ir.analysis.storage import Storage
from arrc.ir.traverse import free_vars
from arrc.ir.types import Atom, Var


class Lifting:
    """Arithmetic, checks and statements that only fill one new array can be lifted within a body.

    `position` gives where a variable is bound, and `ready` the earliest position at which it could
    be. Effects keep their order: each `follows` the one before.
    """

    def __init__(self, statements: Sequence[ir.Statement], storage: Storage) -> None:
        self.storage = storage
        self.position: dict[Atom, int] = {}
        self.ready: dict[Atom, int] = {}
        self.follows: dict[ir.Statement, ir.Statement | None] = {}
        # For each position, the latest effect before it, and how far that can be lifted.
        self.effects: list[tuple[ir.Statement | None, int]] = []
        self._blank_of: dict[Atom, Var] = {}
        effect, checked = None, 0
        for position, statement in enumerate(statements):
            self.effects.append((effect, checked))
            ready = position + 1
            if isinstance(statement.op, (ir.Apply, ir.Assert, ir.Blank)):
                ready = self.ready_at(*free_vars(statement))
            if is_effect(statement.op):
                self.follows[statement] = effect
                effect, checked = statement, max(checked, ready)
            for result in statement.results:
                self.position[result], self.ready[result] = position, ready
            if blank := self._filled_by(statement.op):
                (array,) = (result for result in statement.results if result.is_array)
                self.ready[array] = self._after_operands(statement, blank)
                self._blank_of[array] = blank

    def ready_at(self, *atoms: Atom) -> int:
        # A blank may since have been moved into a destination, which it then has to wait for.
        blanks = (self._blank_of[atom] for atom in atoms if atom in self._blank_of)
        return max((self.ready.get(atom, 0) for atom in (*atoms, *blanks)), default=0)

    def _filled_by(self, op: ir.Op) -> Var | None:
        """The body's blank that `op` fills, if it writes nothing else."""
        written = []
        if isinstance(op, ir.Parallel):
            written = [array for output in op.outputs for array in output.into]
        elif isinstance(op, ir.Update) and op.value.is_array and not op.subscripts:
            # A copy of one of the body's own arrays may yet become that array itself.
            written = [] if self.storage.root(op.value) in self.position else [op.array]
        own = len(written) == 1 and written[0] in self.position
        return written[0] if own and isinstance(self.storage.ops[written[0]], ir.Blank) else None

    def _after_operands(self, statement: ir.Statement, blank: Var) -> int:
        """The arrays that it reads stay where they are."""
        operands = [var for var in free_vars(statement) if var is not blank]
        arrays = (self.position.get(var, -1) + 1 for var in operands if var.is_array)
        return max((self.ready_at(*operands), *arrays))

    def ordered(self, statements: list[ir.Statement]) -> list[ir.Statement]:
        """Lifts each statement to before the first that uses its results or follows it."""
        binder = {result: statement for statement in statements for result in statement.results}
        done: dict[ir.Statement, None] = {}
        pending, waiting = statements[::-1], set()
        while pending:
            statement = pending[-1]
            needed = (self.follows.get(statement), *map(binder.get, free_vars(statement)))
            missing = [each for each in needed if each and each not in done]
            if missing:
                assert statement not in waiting, "a statement depends on itself"
                waiting.add(statement)
                pending += reversed(missing)
            else:
                done[pending.pop()] = None
        return list(done)
