"""Rewrites the active parallel operations that have no rule of their own into ones that have.

    maximum xs               the element at the first position that holds the maximum
    hist max ...             likewise for each bin
    reduce op, scan op       a map of loops over pieces of √n elements, and a loop over their totals
    hist op                  a loop

Forward mode needs only the first two, which decide ties in the same way for both modes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.accumulators import either, filled, operator_of, primitives_of, reduction, within
from arrc.ir.builder import FoldingBuilder
from arrc.ir.strip_mining import repeat
from arrc.ir.traverse import map_bodies, parallel_statement, renamed
from arrc.ir.types import F64, FALSE, I64, ONE, ZERO, Array, Atom, Const, Var, as_var
from arrc.passes.differentiate.builder import bind
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.rows import on_scalars
from arrc.passes.kernels.sequential import to_loop

Combining = ir.Reduce | ir.Scan | ir.Hist
NOWHERE = Const(I64, I64.highest)


def normalise(body: ir.Body, active: set[Atom], reverse: bool, nested: bool) -> ir.Body:
    """`nested` tells whether the body is inside a parallel operation, where loops will do."""
    return _Normaliser(active, reverse).rewritten(body, nested)


def is_sum(output: Combining) -> bool:
    """Whether it adds scalars, or rows element by element."""
    scalar = on_scalars(output, Fills()) if output.neutral[0].is_array else output
    return isinstance(scalar, Combining) and set(primitives_of(scalar.operator) or ()) == {p.ADD}


def _by_component(channel: ir.Channel) -> list[ir.Channel]:
    """Splits an operator on tuples that is one primitive for each component."""
    output = channel.output
    prims = primitives_of(output.operator) if isinstance(output, Combining) else None
    if not (isinstance(output, Combining) and prims and len(prims) > 1):
        return [channel]
    positions, values = channel.values[: -len(prims)], channel.values[-len(prims) :]
    parts = []
    for k, (prim, z) in enumerate(zip(prims, output.neutral)):
        operator, into = operator_of(prim, z.scalar), output.into[k : k + 1]
        part = replace(output, operator=operator, neutral=(z,), into=into)
        parts.append(ir.Channel(part, (*positions, values[k]), channel.results[k : k + 1]))
    return parts


def _is_extreme(output: Combining) -> bool:
    """Whether it picks one of its operands, as `max` does, or NumPy's version that keeps NaN."""
    operator = output.operator
    match operator.statements[-1:], operator.results:
        case [ir.Statement(results, ir.Apply(p.SELECT | p.MIN | p.MAX, args))], [result]:
            picks = results == (result,) and {*args[-2:]} == {*operator.params}
            return picks and not isinstance(output, ir.Scan) and _commutes(output, args)
    return False


def _commutes(output: ir.Reduce | ir.Hist, args: Sequence[Atom]) -> bool:
    """Otherwise the operator may prefer the last of several equal elements, by its position."""
    return len(args) == 2 or isinstance(output, ir.Hist) or output.commutative


class _Normaliser(FoldingBuilder):
    def __init__(self, active: set[Atom], reverse: bool) -> None:
        super().__init__()
        self.active, self.reverse = active, reverse

    def rewritten(self, body: ir.Body, nested: bool) -> ir.Body:
        with self.nested() as statements:
            for statement in body.statements:
                if self.active.isdisjoint(statement.results):
                    self.statements.append(statement)
                    continue
                inside = nested or isinstance(statement.op, ir.Parallel)
                statement = map_bodies(statement, lambda b: self.rewritten(b, inside))  # noqa: B023
                self.span = statement.span
                self.statement(statement, nested)
        return ir.Body(body.params, tuple(statements), body.results)

    def statement(self, statement: ir.Statement, nested: bool) -> None:
        op = statement.op
        if isinstance(op, ir.Update) and op.combine not in (None, p.ADD):
            assert op.combine
            value = self.apply(op.combine, self.index(op.array, *op.subscripts), op.value)
            self.add(statement.results, ir.Update(op.array, op.subscripts, value))
        elif not isinstance(op, ir.Parallel):
            self.statements.append(statement)
        elif any(map(self.needs_order, op.channels(statement.results))):
            to_loop(self, statement, op)
        else:
            self.split(statement, op, nested)

    def needs_order(self, channel: ir.Channel) -> bool:
        output = channel.output
        adds = not isinstance(output, ir.Accumulator) or output.combine is p.ADD
        return not adds and channel.results[0] in self.active

    def has_rule(self, channel: ir.Channel) -> bool:
        output = channel.output
        if not isinstance(output, Combining) or self.active.isdisjoint(channel.results):
            return True
        if _is_extreme(output):
            return False
        plain = isinstance(output, ir.Reduce) or self.active.isdisjoint(output.neutral)
        return not self.reverse or (plain and is_sum(output))

    def split(self, statement: ir.Statement, op: ir.Parallel, nested: bool) -> None:
        """Stores the values of the outputs that have no rule, and combines them afterwards."""
        kept, later = [], []
        for channel in (
            c for whole in op.channels(statement.results) for c in _by_component(whole)
        ):
            output = channel.output
            if self.has_rule(channel):
                kept.append(channel)
                continue
            assert isinstance(output, Combining)
            rows = [()] * (output.takes - output.gives) + [z.shape for z in output.neutral]
            arrays = [Var(Array(v.scalar, op.space + row)) for v, row in zip(channel.values, rows)]
            kept += [ir.Channel(ir.Map(), (v,), (a,)) for v, a in zip(channel.values, arrays)]
            later.append((output, arrays, channel.results))
        self.statements.append(parallel_statement(statement, op.body.statements, kept))
        for output, arrays, results in later:
            if isinstance(output, ir.Hist) and _is_extreme(output):
                values = self.extreme_bins(output, arrays)
            elif isinstance(output, ir.Reduce) and _is_extreme(output):
                values = self.extreme(output, arrays[0])
            elif isinstance(output, ir.Hist) or nested or op.sequential:
                values = self.looped(output, arrays, ZERO, op.space[0])
            else:
                values = self.in_pieces(output, arrays)
            bind(self, results, values)

    def over(
        self, count: Atom, build: Callable[[Var], Sequence[Atom]], output: ir.Output
    ) -> tuple[Var, ...]:
        return self.parallel([count], self.body([Var(I64)], build), [output])

    def same(self, a: Atom, b: Atom) -> Atom:
        nans = [self.apply(p.NE, x, x) for x in (a, b)] if a.scalar.is_float else [FALSE]
        return self.either(self.apply(p.EQ, a, b), self.all(nans))

    def extreme(self, output: ir.Reduce, values: Var) -> Sequence[Atom]:
        """In reverse mode the position is sought in a rule, which gives the adjoints as a map."""
        count, (neutral,) = values.shape[0], output.neutral
        (best,) = self.over(count, lambda i: [self.index(values, i)], output)

        def candidate(i: Var) -> Sequence[Atom]:
            return [self.select(self.same(self.index(values, i), best), i, NOWHERE)]

        def winner() -> Atom:
            (first,) = self.over(count, candidate, reduction(p.MIN, I64))
            return self.select(self.apply(p.EQ, best, neutral), NOWHERE, first)

        def adjoints(seed: Var) -> Sequence[Atom]:
            first = winner()

            def share(position: Atom) -> Atom:
                return self.select(self.apply(p.EQ, position, first), seed, Const(seed.scalar, 0))

            return [*self.tabulate([count], lambda i: [share(i)]), share(NOWHERE)]

        if self.reverse:
            rule = self.body([Var(best.type)], adjoints)
            return self.emit_all(ir.CustomAdjoint((best,), (values, neutral), rule))
        wins = self.apply(p.LT, first := winner(), count)
        return either(self, wins, lambda: [self.index(values, first)], output.neutral)

    def extreme_bins(self, output: ir.Hist, arrays: Sequence[Var]) -> Sequence[Atom]:
        (*positions, values), (old,) = arrays, output.into
        count, shape = values.shape[0], old.shape
        copied = replace(output, into=(self.emit(ir.Copy(old)),))
        (best,) = self.over(count, lambda i: [self.index(array, i) for array in arrays], copied)

        def candidate(i: Var) -> Sequence[Atom]:
            at = [self.index(array, i) for array in positions]

            def if_best() -> Sequence[Atom]:
                is_best = self.same(self.index(values, i), self.index(best, *at))
                return [self.select(is_best, i, NOWHERE)]

            return [*at, *either(self, within(self, shape, at), if_best, [NOWHERE])]

        bins = (as_var(filled(self, shape, NOWHERE)),)
        earliest = ir.Hist(operator_of(p.MIN, I64), (NOWHERE,), bins, output.rank)
        (firsts,) = self.over(count, candidate, earliest)

        def winner(*at: Var) -> Sequence[Atom]:
            if len(at) < len(shape):
                return self.tabulate([shape[len(at)]], lambda k: winner(*at, k))
            first, before = self.index(firsts, *at), self.index(old, *at)
            changed = self.apply(p.NOT, self.same(before, self.index(best, *at)))
            wins = self.all([self.apply(p.LT, first, count), changed])
            return either(self, wins, lambda: [self.index(values, first)], [before])

        return winner()

    def looped(
        self, output: Combining, arrays: Sequence[Var], start: Atom, count: Atom
    ) -> Sequence[Var]:
        """The output's results for `count` of the arrays' rows, by a loop."""
        output = replace(output, operator=renamed(output.operator))

        def rows(i: Var) -> Sequence[Atom]:
            return [self.index(array, self.plus(start, i)) for array in arrays]

        results = self.over(count, rows, output)
        statement = self.statements.pop()
        assert isinstance(statement.op, ir.Parallel)
        to_loop(self, statement, statement.op)
        return results

    def in_pieces(self, output: ir.Reduce | ir.Scan, arrays: Sequence[Var]) -> Sequence[Atom]:
        count, neutral = arrays[0].shape[0], output.neutral
        root = self.convert(self.apply(p.SQRT, self.convert(count, F64)), I64)
        length = self.apply(p.MAX, root, ONE)
        pieces = self.apply(p.QUOT, self.plus(count, self.minus(length, ONE)), length)
        rows = [z.shape for z in neutral]

        def total(piece: Var) -> Sequence[Atom]:
            start = self.apply(p.MUL, piece, length)
            left = self.apply(p.MIN, length, self.minus(count, start))
            return self.looped(ir.Reduce(output.operator, neutral), arrays, start, left)

        maps = [ir.Map()] * len(neutral)
        totals = self.parallel([pieces], self.body([Var(I64)], total), maps, rows)
        combined = self.looped(output, totals, ZERO, pieces)
        if isinstance(output, ir.Reduce):
            return combined

        def prefixes(piece: Var) -> Sequence[Atom]:
            def earlier() -> Sequence[Atom]:
                return [self.index(array, self.minus(piece, ONE)) for array in combined]

            def step(k: Var, *state: Var) -> Sequence[Atom]:
                i = self.plus(self.apply(p.MUL, piece, length), k)
                row = [self.index(array, i) for array in arrays]
                new = self.inline(output.operator, [*state[: len(neutral)], *row])
                written = zip(state[len(neutral) :], new)
                return [*new, *(self.emit(ir.Update(array, (k,), v)) for array, v in written)]

            first = either(self, self.apply(p.LT, ZERO, piece), earlier, neutral)
            blanks = [self.emit(ir.Blank(z.scalar, (length, *z.shape))) for z in neutral]
            left = self.apply(p.MIN, length, self.minus(count, self.apply(p.MUL, piece, length)))
            return repeat(self, left, [*first, *blanks], [*first, *blanks], step)[len(neutral) :]

        padded = self.apply(p.MUL, pieces, length)
        scanned = self.parallel([pieces], self.body([Var(I64)], prefixes), maps)
        flat = [self.emit(ir.Reshape(array, (padded, *row))) for array, row in zip(scanned, rows)]
        return [self.index(array, ir.Slice(ZERO, count, ONE)) for array in flat]
