"""How scalars flow through host code, from reads of device memory to the uses that need the host.

A vertex is a variable, or a statement that moves as a whole. Only what a read can reach is kept.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeAlias

from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, free_vars, host_statements, parts
from arrc.ir.types import Atom, Const, Var
from arrc.passes.migrate.statements import (
    can_move,
    certain_reads,
    is_read,
    is_write,
    sizes_within,
)

Vertex: TypeAlias = Var | ir.Statement

# A read in a loop outweighs any number outside it, and so does a certain read those that may not
# happen. Hence one cut of least weight is the best cut of the innermost loops, then of the next.
_OUTWEIGHS = 1 << 24


class Graph:
    """`sources` gives the reads that moving a vertex saves, and `costs` the read of a variable.

    `sinks` gives the reason why the host needs a value, in words.
    """

    def __init__(self, body: ir.Body) -> None:
        self.users: dict[Vertex, list[Vertex]] = {}
        self.sources: dict[Vertex, float] = {}
        self.sinks: dict[Vertex, str] = {}
        self.costs: dict[Vertex, int] = {}
        self.definitions: dict[Var, ir.Statement] = {}
        self.movable_branches: list[ir.Statement] = []
        self._assertions: list[ir.Statement] = []
        self._choices: list[tuple[Var, tuple[Atom, ...]]] = []
        self._loop_results: set[Vertex] = set()
        self.body(body, _OUTWEIGHS)
        reached = _closure(self.sources, self.users)
        self.edges = [(tail, head) for tail in reached for head in self.users.get(tail, ())]
        self.settle(body.results)
        self.sinks = {vertex: why for vertex, why in self.sinks.items() if vertex in reached}

    def flow(self, operands: Iterable[Atom | Vertex], user: Vertex) -> None:
        for operand in operands:
            if isinstance(operand, ir.Statement) or (type(operand) is Var and not operand.is_array):
                self.users.setdefault(operand, []).append(user)

    def require(self, operands: Iterable[object], why: str) -> None:
        for operand in operands:
            if isinstance(operand, Var):
                self.sinks.setdefault(operand, why)

    def body(self, body: ir.Body, weight: int) -> None:
        for statement in body.statements:
            for result in statement.results:
                self.require(result.shape, "size")
                self.costs[result], self.definitions[result] = weight, statement
            self.statement(statement, weight)

    def statement(self, statement: ir.Statement, weight: int) -> None:
        op, results = statement.op, statement.results
        match op:
            case ir.Apply() | ir.Same():
                self.flow(free_vars(statement), results[0])
            case ir.Index() if is_read(statement):
                self.flow(free_vars(statement), results[0])
                self.sources[results[0]] = math.inf
            case ir.Assert():
                self.flow(free_vars(statement), statement)
                self._assertions.append(statement)
            case ir.If() | ir.Loop() | ir.Call() if can_move(statement):
                self.whole(statement, weight)
            case ir.If(condition, then, otherwise):
                self.require([condition], "condition")
                self.body(then, weight)
                self.body(otherwise, weight)
                for result, *values in zip(results, then.results, otherwise.results):
                    self.flow(values, result)
                    self._choices.append((result, tuple(values)))
            case ir.Loop():
                self.loop(statement, op, weight)
            case ir.Parallel():
                self.require(sizes_within(statement), "size")
                self.require((p for output in op.outputs for p in parts(output)), "neutral element")
            case ir.Update() if is_write(statement):
                pass
            case ir.Literal() | ir.Replicate():
                pass
            case ir.Trace() | ir.Call():
                self.require(parts(op), "trace" if isinstance(op, ir.Trace) else "argument")
            case _:  # Whatever else there is needs its operands on the host.
                self.require(parts(op), "position")

    def loop(self, statement: ir.Statement, op: ir.Loop, weight: int) -> None:
        """A part of the state has no cost: it is on the device or on the host throughout."""
        if op.condition is None:
            self.require([op.count], "loop bound")
        else:
            self.require([op.state[op.condition]], "condition")
        self.body(op.body, weight * _OUTWEIGHS**2)
        for param, result, *values in zip(op.state, statement.results, op.initial, op.body.results):
            self.require(param.shape, "size")
            self.flow(values, param)
            self.flow([param], result)
            self.definitions[param] = statement
        self._loop_results.update(statement.results)

    def whole(self, statement: ir.Statement, weight: int) -> None:
        """A statement that either moves with all that is in it, or has its operands on the host."""
        self.flow(free_vars(statement), statement)
        for result in statement.results:
            if not result.is_array:
                self.flow([statement], result)
        bodies = bodies_of(statement.op)
        inside = [inner for body in bodies for inner in host_statements(body)]
        reads, saved = sum(map(is_read, inside)), 0
        if isinstance(statement.op, ir.Loop):
            count, nested = statement.op.count, any(isinstance(s.op, ir.Loop) for s in inside)
            rounds = count.value if isinstance(count, Const) and not nested else _OUTWEIGHS**2
            saved = max(rounds, 0) * reads * weight
            self._loop_results.update(statement.results)
        elif isinstance(statement.op, ir.If):
            self.movable_branches.append(statement)
            certain = min(map(certain_reads, bodies))
            saved = certain * weight + (reads > 2 * certain) * weight // _OUTWEIGHS
        if saved or any(map(is_write, inside)):
            self.sources[statement] = saved or weight // _OUTWEIGHS

    def settle(self, results: tuple[Atom, ...]) -> None:
        """Adds the sinks that depend on where the others are."""
        operands: dict[Vertex, list[Vertex]] = {}
        for tail, head in self.edges:
            operands.setdefault(head, []).append(tail)
        # The host must not go on with a size, say, that an assertion would have refused.
        guarded = _closure(_closure(self.sinks, operands).keys() & self.sources.keys(), self.users)
        for assertion in self._assertions:
            if assertion in guarded:
                self.require(free_vars(assertion), "assertion")
        self.require(results, "result")
        # A read is not put off until after its branch, where it would be made in any case.
        within_loops = {v: tails for v, tails in operands.items() if v not in self._loop_results}
        needed = _closure(self.sinks, within_loops)
        for result, values in self._choices:
            if result in needed:
                self.require(values, "result of a branch")


def _closure(start: Iterable[Vertex], edges: dict[Vertex, list[Vertex]]) -> dict[Vertex, None]:
    found = dict.fromkeys(start)
    pending = list(found)
    while pending:
        for vertex in edges.get(pending.pop(), ()):
            if vertex not in found:
                found[vertex] = None
                pending.append(vertex)
    return found
