"""Liveness analysis: from which statement of a body to which each buffer is needed.

    0  xs = map f input @a         a is live from 0 to 1
    1  ys = scan g xs @b           b is live from 1 to 2
    2  zs = map h ys @c            so c may reuse a

Bodies are straight lines with structured control, so one walk finds each first and last use, and no
data-flow equations are needed. A use of a view is a use of its root (`storage.py`). The memory
passes reuse buffers by these ranges; `codegen/refcounts.py` frees what is left. Scalars are left to
`passes/simplify/dead_code.py` and to LLVM.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.storage import Storage
from arrc.ir.analysis.views import is_view
from arrc.ir.types import Scalar, Var


class Liveness(Storage):
    """The storage of a function, with the live ranges in each of its bodies."""

    def __init__(self, body: ir.Body) -> None:
        super().__init__(body)
        self._ranges: dict[ir.Body, LiveRanges] = {}

    def live_ranges(self, body: ir.Body) -> LiveRanges:
        if body not in self._ranges:
            self._ranges[body] = LiveRanges(body, self)
        return self._ranges[body]


class LiveRanges:
    """Positions among one body's statements; its results are used at `end`, after the last.

    `first` and `last_use` go by the statements that touch a root itself. `last` also counts the
    uses of the body's choices that may be that root, which `chosen_by` lists. `placed` gives the
    array that the body puts in each of its own `allocations`.
    """

    def __init__(self, body: ir.Body, storage: Storage) -> None:
        self.body, self.storage = body, storage
        self.end = len(body.statements)
        self.first: dict[Var, int] = {}
        self.last_use: dict[Var, int] = {}
        self.chosen_by: dict[Var, list[Var]] = {}
        self.allocations: dict[Var, ir.Alloc] = {}
        self.placed: dict[Var, Var] = {}
        for position, statement in enumerate(body.statements):
            match statement.op:
                case ir.Alloc() as alloc:
                    self.allocations[statement.results[0]] = alloc
                case ir.Place(memory) if memory in self.allocations:
                    self.placed[memory] = statement.results[0]
            if not isinstance(statement.op, ir.Apply) and not is_view(statement):
                for root in storage.used_by(statement):
                    self.first.setdefault(root, position)
                    self.last_use[root] = position
        for result in body.results:
            if not isinstance(result.type, Scalar):
                self.first.setdefault(storage.root(result), self.end)
                self.last_use[storage.root(result)] = self.end
        self.last = dict(self.last_use)
        for statement in reversed(body.statements):
            if isinstance(statement.op, (ir.If, ir.Loop, ir.Call)):
                self._extend_through_choices(statement)

    def _extend_through_choices(self, statement: ir.Statement) -> None:
        choices = self.storage.choices_in(statement)
        for choice in filter(choices.__contains__, statement.results):
            for root in self.storage.possible(choice, choices)[1:]:
                self.chosen_by.setdefault(root, []).append(choice)
                self.last[root] = max(self.last.get(root, -1), self.last.get(choice, -1))

    def private_initial(self, position: int, state: Var) -> Var | None:
        """The body's own buffer with a loop state's initial value, if only that state needs it."""
        statement, storage = self.body.statements[position], self.storage
        loop = statement.op
        assert isinstance(loop, ir.Loop)
        k = loop.state.index(state)
        root = storage.root(loop.initial[k])
        if root not in self.allocations:
            return None
        others = [storage.root(v) for j, v in enumerate(loop.initial) if v.is_array and j != k]
        shared = root in others or root in storage.used_by(loop.body)
        private = self.last_use[root] == position and self.chosen_by[root] == [statement.results[k]]
        return root if private and not shared else None
