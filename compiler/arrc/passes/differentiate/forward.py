"""Forward mode: each active variable gets a tangent, which is computed beside it.

    y = a * b                        y = a * b; ẏ = ȧ * b + ḃ * a
    zs = scan (*) 1 xs      ->       zs, żs = scan (the same rule, on pairs) (1, 0) (xs, ẋs)

Branches, loops and parallel operations keep their form, and carry the tangents as further values.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce

from arrc.ir import nodes as ir
from arrc.ir.accumulators import primitives_of
from arrc.ir.builder import FoldingBuilder
from arrc.ir.derivatives import Term, chain, partials
from arrc.ir.prims import ADD, BITCAST, CONVERT
from arrc.ir.types import Atom, Var, as_var
from arrc.passes.differentiate.builder import Derive, converted, on_results, shaped_like, zeros


def forward(body: ir.Body, inputs: Sequence[Var], active: set[Atom], derive: Derive) -> ir.Body:
    """Also takes the inputs' tangents, and also gives the results' tangents."""
    builder = _Forward(active, derive)
    return builder.both(body, builder.new_tangents(inputs), range(len(body.results)))


class _Forward(FoldingBuilder):
    def __init__(self, active: set[Atom], derive: Derive) -> None:
        super().__init__()
        self.active, self.derive = active, derive
        self.tangents: dict[Atom, Atom | None] = {}

    def tangent(self, atom: Atom) -> Atom:
        known = self.tangents.get(atom) if atom in self.active else None
        return known or zeros(self, atom)

    def tangents_at(self, atoms: Sequence[Atom], chosen: Iterable[int]) -> tuple[Atom, ...]:
        return tuple(self.tangent(atoms[k]) for k in chosen)

    def new_tangents(self, variables: Iterable[Var]) -> tuple[Var, ...]:
        new = {var: Var(var.type, var.name and f"{var.name}'") for var in variables}
        self.tangents.update(new.items())
        return tuple(new.values())

    def chosen(self, variables: Sequence[Atom]) -> list[int]:
        return [k for k, var in enumerate(variables) if var in self.active]

    def both(self, body: ir.Body, params: Sequence[Var], chosen: Iterable[int]) -> ir.Body:
        """`body` with further `params`, and the tangents of the `chosen` results."""
        span = self.span
        with self.nested() as statements:
            for statement in body.statements:
                self.statement(statement)
            results = (*body.results, *self.tangents_at(body.results, chosen))
        self.span = span
        return ir.Body((*body.params, *params), tuple(statements), results)

    def statement(self, statement: ir.Statement) -> None:
        op, results, self.span = statement.op, statement.results, statement.span
        if not (chosen := self.chosen(results)):
            self.statements.append(statement)
            return
        match op:
            case ir.If():
                op = ir.If(
                    op.condition, *(self.both(b, (), chosen) for b in (op.then, op.otherwise))
                )
            case ir.Loop():
                chosen = self.chosen(op.state)
                initial = (*op.initial, *self.tangents_at(op.initial, chosen))
                body = self.both(op.body, self.new_tangents(op.state[k] for k in chosen), chosen)
                op = replace(op, initial=initial, body=body)
            case ir.Call(function, args):
                given, chosen = self.chosen(args), list(range(len(results)))
                seeds = self.tangents_at(args, given)
                op = ir.Call(self.derive(function, tuple(given), False), (*args, *seeds))
            case ir.Parallel():
                self.parallel_operation(op, results)
                return
            case ir.CustomAdjoint(values, inputs, _, rule):
                self.statements.append(statement)
                tangents = list(map(self.tangent, inputs if rule else values))
                if rule:
                    found = self.inline(on_results(rule, op, results), tangents)
                    tangents = [shaped_like(self, *pair) for pair in zip(found, results)]
                self.tangents.update((results[k], tangents[k]) for k in chosen)
                return
            case ir.Apply():
                self.statements.append(statement)
                self.tangents[results[0]] = self.primitive(op, results[0])
                return
            case _:
                self.statements.append(statement)
                op, results = self.linear(op), ()
        self.add([*results, *self.new_tangents(statement.results[k] for k in chosen)], op)

    def primitive(self, op: ir.Apply, result: Var) -> Atom:
        if op.prim in (CONVERT, BITCAST):
            return converted(self, op, self.tangent(op.args[0]), op.type)
        terms = [
            chain(op, Term(self, self.tangent(arg)), factor)
            for arg, factor in zip(op.args, partials(self, op, result))
            if factor is not None and arg in self.active
        ]
        return reduce(partial(self.apply, ADD), terms) if terms else zeros(self, result)

    def linear(self, op: ir.Op) -> ir.Op:
        """An operation that only moves elements does the same to their tangents."""
        match op:
            case ir.Same(value) | ir.Replicate(_, value):
                return replace(op, value=self.tangent(value))
            case ir.Index(array) | ir.Transpose(array) | ir.Reshape(array) | ir.Copy(array):
                return replace(op, array=as_var(self.tangent(array)))
            case ir.Update(array, _, value):
                return replace(op, array=as_var(self.tangent(array)), value=self.tangent(value))
            case ir.Concat(arrays):
                return replace(op, arrays=tuple(as_var(self.tangent(array)) for array in arrays))
            case ir.Literal(elements):
                return ir.Literal(tuple(map(self.tangent, elements)))
            case ir.Iota(count):
                return ir.Replicate(count, self.tangent(count))
        raise AssertionError(f"{op} is never active")

    def parallel_operation(self, op: ir.Parallel, results: tuple[Var, ...]) -> None:
        for index, size in zip(op.body.params, op.space):
            self.tangents[index] = self.tangent(size)
        lent = (output.into[0] for output in op.outputs if isinstance(output, ir.InPlace))
        own = {a: self.emit(ir.Same(self.tangent(a))) for a in lent if a in self.active}
        outer = {a: self.tangents.get(a) for a in own}
        self.tangents.update(own.items())
        with self.nested() as statements:
            self.statements += self.both(op.body, (), ()).statements
        channels = [
            new for channel in op.channels(results) for new in self.channel(channel, statements)
        ]
        self.tangents.update(outer.items())  # Another branch may lend the same array.
        values = tuple(value for channel in channels for value in channel.values)
        body = ir.Body(op.body.params, tuple(statements), values)
        op = replace(op, body=body, outputs=tuple(channel.output for channel in channels))
        self.add([result for channel in channels for result in channel.results], op)

    def channel(self, channel: ir.Channel, inside: list[ir.Statement]) -> list[ir.Channel]:
        """The channels that replace one. Zero tangents of its values are made `inside` the body."""
        output, values, results = channel.output, channel.values, channel.results
        # An accumulator may be active only from a later operation on, to which it is lent again.
        idle = isinstance(output, ir.InPlace) and output.into[0] not in self.active
        if idle or not (chosen := self.chosen(results)):
            return [channel]

        def of_values(positions: Iterable[int]) -> tuple[Atom, ...]:
            with self.nested() as made:
                tangents = self.tangents_at(values, positions)
            inside.extend(made)
            return tangents

        new = self.new_tangents(results[k] for k in chosen)
        into = tuple(map(as_var, self.tangents_at(output.into, chosen if output.into else ())))
        match output:
            case ir.Map() | ir.InPlace():
                return [channel, ir.Channel(replace(output, into=into), of_values([0]), new)]
            case ir.Scatter(rank=rank):
                written = iter(of_values(range(rank, len(values), rank + 1)))
                writes = (
                    next(written) if k % (rank + 1) == rank else v for k, v in enumerate(values)
                )
                return [channel, ir.Channel(replace(output, into=into), tuple(writes), new)]
            case ir.Filter(width):
                output, added = ir.Filter(width + len(chosen)), of_values(chosen)
            case ir.Reduce() | ir.Scan() | ir.Hist():
                added = of_values(k - len(results) for k in chosen)
                seeds = (shaped_like(self, self.tangent(z), z) for z in output.neutral)
                neutral = (*output.neutral, *(z for k, z in enumerate(seeds) if k in chosen))
                if isinstance(output, ir.Reduce) and set(primitives_of(output.operator) or ()) != {
                    ADD
                }:
                    output = replace(output, commutative=False)  # Ties go to the first element.
                operator = self.operator(output.operator, chosen)
                output = replace(
                    output, operator=operator, neutral=neutral, into=output.into + into
                )
        return [ir.Channel(output, (*values, *added), (*results, *new))]

    def operator(self, operator: ir.Body, chosen: Sequence[int]) -> ir.Body:
        width = len(operator.results)
        sides = operator.params[:width], operator.params[width:]
        params = [p for side in sides for p in (*side, *self.new_tangents(side[k] for k in chosen))]
        body = self.both(operator, (), chosen)
        return ir.Body(tuple(params), body.statements, body.results)
