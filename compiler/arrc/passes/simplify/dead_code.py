"""Dead code elimination, by mark and sweep.

    (a, b) = loop (s, t) = ... do (s + 1, t * s)      ->      a = loop s = ... do s + 1
    return a

Marking follows each result of a statement on its own. So a dead loop state, branch result, output
or component of a reduction goes, even if it feeds itself. The sweep also applies `sinking`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import TypeVar

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import has_effects, is_effect
from arrc.ir.traverse import bodies_of, free_vars, parts
from arrc.ir.types import Atom, Var
from arrc.passes.remarks import remark
from arrc.passes.simplify.sinking import elide_copies, sink

T = TypeVar("T")


def prune(body: ir.Body) -> tuple[ir.Body, bool]:
    """The body without dead code, and whether that may have uncovered more to simplify."""
    sweeper = _Sweeper(_Marker(body).live)
    return sweeper.body(body, body.params, body.results), sweeper.uncovered


class _Marker:
    """The dependence graph, and the `live` nodes: those that the results reach.

    A compound statement is a node too: it stands for what all its results need.
    """

    def __init__(self, body: ir.Body) -> None:
        self.edges: dict[object, Sequence[object]] = {}
        pending = [*body.results, *self.body(body)]
        self.live: set[object] = set()
        while pending:
            node = pending.pop()
            if type(node) in (Var, ir.Statement) and node not in self.live:
                self.live.add(node)
                pending += self.edges.get(node, ())

    def body(self, body: ir.Body) -> list[object]:
        """Adds a body's edges, and returns the statements that stay as long as it does."""
        effects: list[object] = []
        for statement in body.statements:
            op, results = statement.op, statement.results
            if type(op) is ir.Apply:
                self.edges[results[0]] = op.args
                continue
            for result in results:
                self.edges[result] = [statement, *result.shape]
            if isinstance(op, (ir.If, ir.Loop, ir.Parallel)):
                inner = [effect for each in bodies_of(op) for effect in self.body(each)]
                self.edges[statement] = [*inner, *self.compound(op, results)]
                if not results and has_effects(*bodies_of(op)):
                    effects.append(statement)
            else:
                self.edges[statement] = [*free_vars(statement)] if bodies_of(op) else parts(op)
                if is_effect(op) or not results:
                    effects.append(statement)
        return effects

    def add(self, var: Var, needs: Iterable[object]) -> None:
        self.edges[var] = [*self.edges.get(var, var.shape), *needs]

    def compound(
        self, op: ir.If | ir.Loop | ir.Parallel, results: tuple[Var, ...]
    ) -> Sequence[object]:
        """Adds what each result needs, and returns what the statement does."""
        if isinstance(op, ir.If):
            for result, *values in zip(results, op.then.results, op.otherwise.results):
                self.add(result, values)
            return [op.condition]
        if isinstance(op, ir.Loop):
            for result, param, *values in zip(results, op.state, op.initial, op.body.results):
                self.add(result, [param, *values])
                self.add(param, [result])
            return [op.count if op.condition is None else op.state[op.condition]]
        for channel in op.channels(results):
            self.channel(channel)
        return op.space

    def channel(self, channel: ir.Channel) -> None:
        output, values, results = channel.output, channel.values, channel.results
        if isinstance(output, (ir.Reduce, ir.Scan, ir.Hist)):
            width, operator = len(results), output.operator
            shared, values = values[:-width], values[-width:]
            for k, result in enumerate(results):
                own = (values[k], output.neutral[k], operator.results[k])
                self.add(result, [*shared, *own, *output.into[k : k + 1]])
                for param in operator.params[k::width]:
                    self.add(result, param.shape)
                    self.add(param, [result])
        elif isinstance(output, ir.Filter):
            for k, result in enumerate(results):
                self.add(result, [results[0], values[k], *output.into[max(k - 1, 0) : k]])
        else:
            self.add(results[0], [*values, *output.into])


def _kept(items: Sequence[T], keep: Sequence[bool]) -> tuple[T, ...]:
    return tuple(compress(items, keep))


class _Sweeper:
    def __init__(self, live: set[object]) -> None:
        self.live = live
        self.uncovered = False

    def body(self, body: ir.Body, params: tuple[Var, ...], results: tuple[Atom, ...]) -> ir.Body:
        statements: list[ir.Statement] = []
        kinds: set[type] = set()
        for statement in body.statements:
            kind = type(statement.op)
            if kind is ir.Apply:
                if statement.results[0] in self.live:
                    statements.append(statement)
                else:
                    remark("dead code elimination", statement.span)
            elif statement in self.live:
                kinds.add(kind)
                statements.append(self.statement(statement))
            else:
                remark("dead code elimination", statement.span)
                self.uncovered |= kind is ir.Update
        if ir.Copy in kinds and (fewer := elide_copies(statements, results)):
            remark("copy elision", None)
            statements, self.uncovered = fewer, True
        if ir.If in kinds and (sunk := sink(statements, results)):
            statements, self.uncovered = sunk, True
        if (params, results, tuple(statements)) == (body.params, body.results, body.statements):
            return body
        return ir.Body(params, tuple(statements), results)

    def statement(self, statement: ir.Statement) -> ir.Statement:
        op = statement.op
        if not isinstance(op, (ir.If, ir.Loop, ir.Parallel)):
            return statement
        keep = [result in self.live for result in statement.results]
        new: ir.Op
        if isinstance(op, ir.If):
            sides = [self.body(b, (), _kept(b.results, keep)) for b in (op.then, op.otherwise)]
            new = ir.If(op.condition, *sides)
            self.uncovered |= new != op and all(map(_is_arithmetic, sides))
        elif isinstance(op, ir.Loop):
            state = _kept(op.state, keep)
            inner = self.body(op.body, (op.counter, *state), _kept(op.body.results, keep))
            condition = None if op.condition is None else state.index(op.state[op.condition])
            new = ir.Loop(op.count, condition, _kept(op.initial, keep), inner)
        else:
            channels = [c for each in op.channels(statement.results) if (c := self.channel(each))]
            values = tuple(value for channel in channels for value in channel.values)
            inner = self.body(op.body, op.body.params, values)
            new = ir.Parallel(op.space, inner, tuple(c.output for c in channels), op.sequential)
        if all(keep) and new == op:
            return statement
        self.uncovered |= not all(keep)
        return ir.Statement(_kept(statement.results, keep), new, statement.span)

    def channel(self, channel: ir.Channel) -> ir.Channel | None:
        output, values = channel.output, channel.values
        keep = [result in self.live for result in channel.results]
        if not any(keep):
            return None
        if isinstance(output, ir.Filter):
            output = ir.Filter(sum(keep) - 1, _kept(output.into, keep[1:]))
            values = _kept(values, keep)
        elif isinstance(output, (ir.Reduce, ir.Scan, ir.Hist)):
            old = output.operator
            operator = self.body(old, _kept(old.params, keep * 2), _kept(old.results, keep))
            if operator is not old:
                neutral, into = _kept(output.neutral, keep), _kept(output.into, keep)
                output = replace(output, operator=operator, neutral=neutral, into=into)
            values = (*values[: -len(keep)], *_kept(values[-len(keep) :], keep))
        return ir.Channel(output, values, _kept(channel.results, keep))


def _is_arithmetic(body: ir.Body) -> bool:
    return all(isinstance(statement.op, ir.Apply) for statement in body.statements)
