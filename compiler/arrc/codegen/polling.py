"""Where sequential code polls for an interrupt: in every loop that may take long, and in no other.

A poll would show in a short inner loop, but a nest of short loops is not short. So each level is
judged by the iterations of all that is inside it:

    for i < 60:            poll      216,000 iterations
        for j < 60:        poll        3,600
            for k < 60:                   60
"""

from __future__ import annotations

import math

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import Effect
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Atom, Const

UNPOLLED_ITERATIONS = 1024
GUESSED_ITERATIONS = 16  # For a loop whose length is not a constant.


class Iterations:
    """Estimates how many iterations of innermost loops, or calls, a piece of code runs."""

    def __init__(self) -> None:
        self._of_body: dict[ir.Body, int] = {}

    def of_body(self, body: ir.Body) -> int:
        if body not in self._of_body:
            self._of_body[body] = max(1, sum(self._of_op(s.op) for s in body.statements))
        return self._of_body[body]

    def of_call(self, callee: ir.Function) -> int:
        """A callee is compiled on its own, so one that loops or calls is taken to be long."""
        is_long = callee.summary.effects & (Effect.LOOPS | Effect.CALLS)
        return UNPOLLED_ITERATIONS + 1 if is_long else 1

    def per_index(self, op: ir.Parallel, axis: int) -> int:
        """For one index along an axis."""
        inside = max(map(self.of_body, bodies_of(op)))
        return inside * math.prod(map(_length, op.space[axis + 1 :]))

    def may_be_long(self, op: ir.Parallel, axis: int) -> bool:
        size = op.space[axis]
        if not isinstance(size, Const):
            return True
        return _length(size) * self.per_index(op, axis) > UNPOLLED_ITERATIONS

    def _of_op(self, op: ir.Op) -> int:
        if isinstance(op, ir.Call):
            return 1 + self.of_call(op.function)
        if isinstance(op, ir.Parallel):
            return self.per_index(op, -1)
        if isinstance(op, ir.Loop):
            return _length(op.count) * self.of_body(op.body)
        return max(map(self.of_body, bodies_of(op)), default=1) - 1


def _length(size: Atom | None) -> int:
    return max(1, size.value) if isinstance(size, Const) else GUESSED_ITERATIONS
