"""The dependence graph of a body's statements, and a topological order of it."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import has_effects, is_effect, is_total
from arrc.ir.traverse import bodies_of, free_vars
from arrc.ir.types import Atom, Var
from arrc.passes.fuse.reads import Accesses


def _is_barrier(statement: ir.Statement) -> bool:
    op = statement.op
    return is_effect(op) or (isinstance(op, (ir.If, ir.Loop)) and has_effects(*bodies_of(op)))


class Dependencies:
    """Statements are known by their positions.

    `makers` gives the statement that binds a variable. Beside the makers of what it uses, a
    statement follows its `constraints`: the last barrier, such as an assertion, and the readers of
    what it overwrites.
    """

    def __init__(
        self, body: ir.Body, is_barrier: Callable[[ir.Statement], bool] = _is_barrier
    ) -> None:
        self.statements = body.statements
        self.makers: dict[Atom, int] = {}
        self.constraints: list[list[int]] = []
        accesses, last_effect = Accesses(body), list[int]()
        readers: dict[Var, list[int]] = {}
        for k, statement in enumerate(body.statements):
            op = statement.op
            before = [] if _is_free(op) else [*last_effect]
            for origin in accesses.overwrites(statement):
                before += readers.get(origin, ())
            for origin in accesses.reads(statement):
                readers.setdefault(origin, []).append(k)
            if is_barrier(statement):
                last_effect = [k]
            self.constraints.append(before)
            self.makers.update(dict.fromkeys(statement.results, k))

    def of(self, k: int) -> list[int]:
        makers = (self.makers[var] for var in free_vars(self.statements[k]) if var in self.makers)
        return [*makers, *self.constraints[k]]

    def order(self, places: Mapping[int, int]) -> list[int]:
        """An order close to the present one, if the statements in `places` join those given.

        It leaves out the statements on a cycle, and those that follow them.
        """
        waiting = [0] * len(self.statements)
        followers: Sequence[list[int]] = [[] for _ in self.statements]
        for k in range(len(self.statements)):
            here = places.get(k, k)
            for earlier in self.of(k):
                if (there := places.get(earlier, earlier)) != here:
                    waiting[here] += 1
                    followers[there].append(here)
        ready = [k for k, count in enumerate(waiting) if not count and places.get(k, k) == k]
        ordered = []
        while ready:
            ordered.append(k := heapq.heappop(ready))
            for follower in followers[k]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready, follower)
        return ordered


def _is_free(op: ir.Op) -> bool:
    """Whether `op` may run before an assertion. A `Reshape` may rely on one."""
    return isinstance(op, ir.Apply) and is_total(op)
