"""Flattening (Blelloch): a second version of an irregular nest, with a thread for each element.

    parallel (i < n)                   ends = scan (+) lengths
      parallel (j < length i)    ->    values = parallel (e < ends[n - 1])
        reduce f i j                     i = the first row with ends[i] > e; map f i (e - start i)
                                       totals = scan of the values, which restarts at each row
                                       parallel (i < n) map totals[ends[i] - 1]

All threads then do the same work, however uneven the rows are, and neighbours read neighbours. An
element finds its row by binary search, between the rows that a coarser search found for its warp.
The host measures the rows, and takes this version only where it pays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from arrc.ir import nodes as ir
from arrc.ir.accumulators import either, operator_of, reduction
from arrc.ir.analysis.dependence import dependents
from arrc.ir.builder import FoldingBuilder
from arrc.ir.prims import ADD, AND, ASHR, CLZ, EQ, LE, LT, MAX, MIN, MUL, OR, SELECT, SHL, SUB
from arrc.ir.traverse import Substitution, free_vars, renamed, walk
from arrc.ir.types import BOOL, FALSE, I32, I64, ONE, ZERO, Array, Atom, Const, Var
from arrc.passes.expand import needed_for
from arrc.passes.kernels import thresholds
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.collapse import depends_on
from arrc.passes.kernels.distribute import Distribution

_WARP_BITS = Const(I64, 5)


class Flattening(Distribution, FoldingBuilder):
    """Distribution in which the inner operations may also have one length that varies."""

    name = "flattening"

    def __init__(self, statement: ir.Statement, fills: Fills) -> None:
        super().__init__(statement, fills)
        self.length: Atom | None = None
        self.written: dict[Atom, Var] = {  # The outer state of each accumulator in the body.
            output.into[0]: output.into[0]
            for output in self.op.outputs
            if isinstance(output, ir.Accumulator)
        }

    def build(self) -> bool:
        lengths = (size for space in self.inner_spaces() for size in space)
        return len(self.op.space) == 1 and not self.local.isdisjoint(lengths) and super().build()

    def keep(self, statement: ir.Statement) -> bool:
        if isinstance(statement.op, ir.Same) and statement.op.value in self.written:
            self.written[statement.results[0]] = self.written[statement.op.value]
            return True
        return self.written.keys().isdisjoint(free_vars(statement)) and super().keep(statement)

    def test(self) -> ir.Body:
        return self._test

    def emit_inner(self, statement: ir.Statement, inner: ir.Parallel) -> bool:
        if self.local.isdisjoint(inner.space):
            return self.length is not None and super().emit_inner(statement, inner)
        channels = list(inner.channels(statement.results))
        if len(inner.space) > 1 or inner.sequential or not all(map(self.can_flatten, channels)):
            return False
        if self.length is None:
            self.measure(inner)
        if inner.space[0] != self.length:
            return False
        results = iter(self.elements(inner, channels))
        for channel in channels:
            if isinstance(channel.output, ir.Accumulator):
                self.written[channel.results[0]] = next(results)
                continue
            arrays = [next(results) for _ in channel.results]
            if isinstance(channel.output, (ir.Reduce, ir.Scan)):
                arrays = self.scan_rows(channel.output, next(results), arrays)
            self.read_back(channel, arrays)
        return True

    def can_flatten(self, channel: ir.Channel) -> bool:
        output = channel.output
        if isinstance(output, ir.Accumulator):
            return output.into[0] in self.written
        is_plain = isinstance(output, (ir.Map, ir.Reduce, ir.Scan))
        is_scalar = not any(value.is_array for value in channel.values)
        return is_plain and is_scalar and not depends_on(output, self.local)

    def of_rows(self, values: Callable[[Atom], Sequence[Atom]]) -> ir.Body:
        """A body for the outer space, which gives `values` of a row's length."""
        assert self.length is not None
        length = needed_for(self.op.body.params, self.prefix, [self.length])
        return self.body([Var(I64)], lambda i: values(self.inline(length, [i])[0]))

    def measure(self, inner: ir.Parallel) -> None:
        """Makes the test, from all that is emitted so far. If it holds, it finds the rows too."""
        self.length, (count,) = inner.space[0], self.op.space
        too_many = Const(I64, thresholds.MOST_STORED + 1)
        body = self.of_rows(lambda length: [self.apply(MIN, length, too_many)] * 2)
        on_device = [Var(Array(I64, ()), name) for name in ("elements", "longest")]
        outputs = reduction(ADD, I64), replace(reduction(MAX, I64), neutral=(ZERO,))
        self.add(on_device, ir.Parallel((count,), body, outputs))
        self.total, longest = (self.emit(ir.Index(each, ()), each.name) for each in on_device)
        pays = self.apply(LT, Const(I64, thresholds.SHORT_ROW), longest)
        if not _reads_along(inner):
            fair_share = self.apply(MUL, self.total, Const(I64, thresholds.SKEW))
            skewed = self.apply(LT, fair_share, self.apply(MUL, longest, count))
            few = self.apply(LT, count, Const(I64, thresholds.FEW_POINTS))
            pays = self.apply(AND, pays, self.apply(OR, skewed, few))
        enough = self.apply(LE, Const(I64, thresholds.FEWEST_FLATTENED), self.total)
        pays = self.all([pays, enough, self.apply(LT, self.total, too_many)])
        self.forget_checks()  # The test has made them.
        sums = ir.Scan(operator_of(ADD, I64), (ZERO,))
        (self.ends,) = self.parallel(
            [self.select(pays, count, ZERO)], self.of_rows(lambda length: [length]), [sums]
        )
        last, last_row = self.minus(self.total, ONE), self.minus(count, ONE)

        def first_row(warp: Var) -> list[Atom]:
            element = self.apply(MIN, self.apply(SHL, warp, _WARP_BITS), last)
            return [self.search(element, ZERO, last_row)]

        warps = self.plus(self.apply(ASHR, last, _WARP_BITS), Const(I64, 2))
        (self.first_rows,) = self.tabulate([self.select(pays, warps, ZERO)], first_row)
        self.ends.name, self.first_rows.name = "ends", "first_rows"
        self._test, self.statements = ir.Body((), tuple(self.statements), (pays,)), []

    def search(self, element: Atom, low: Atom, high: Atom) -> Atom:
        """The row of an element, which is one of `low` to `high`."""

        def halve(_: Var, low: Var, high: Var) -> list[Atom]:
            middle = self.apply(ASHR, self.plus(low, high), ONE)
            later = self.apply(LE, self.index(self.ends, middle), element)
            after = self.plus(middle, ONE)
            return [self.apply(SELECT, later, after, low), self.apply(SELECT, later, high, middle)]

        rounds = self.apply(SUB, Const(I32, 64), self.apply(CLZ, self.minus(high, low)))
        return self.loop([low, high], halve, rounds)[0]

    def start_of(self, row: Atom) -> Atom:
        assert self.length is not None
        return self.minus(self.index(self.ends, row), self.length)

    def elements(self, inner: ir.Parallel, channels: Sequence[ir.Channel]) -> Sequence[Var]:
        """Runs the inner body on all elements. Values to combine are followed by rows' flags."""
        (row,), (position,), element = self.op.body.params, inner.body.params, Var(I64)
        outputs: list[ir.Output] = []
        values: list[Atom] = []
        with self.nested() as statements:
            warp = self.apply(ASHR, element, _WARP_BITS)
            bounds = [self.index(self.first_rows, k) for k in (warp, self.plus(warp, ONE))]
            self.add([row], ir.Same(self.search(element, *bounds)))
            statements += self.prefix
            self.add([position], ir.Apply(SUB, (element, self.start_of(row)), I64))
            statements += inner.body.statements
            for channel in channels:
                output, own = channel.output, list(channel.values)
                if isinstance(output, (ir.Reduce, ir.Scan)):
                    is_first = self.apply(EQ, position, ZERO)
                    own = [*self.combined(output, is_first, output.neutral, own), is_first]
                values += own
                outputs += [output] if output.into else [ir.Map()] * len(own)
        outer = Substitution({o.into[0]: self.written[o.into[0]] for o in outputs if o.into})
        body = renamed(outer.body(needed_for([element], statements, values)))
        outputs = [replace(o, into=outer.atoms(o.into)) if o.into else o for o in outputs]  # type: ignore[arg-type]
        return self.parallel([self.total], body, outputs)

    def combined(
        self, output: ir.Reduce | ir.Scan, when: Atom, left: Sequence[Atom], right: Sequence[Atom]
    ) -> Sequence[Var]:
        """The operator's result if a condition holds, and otherwise its right operands."""
        return either(self, when, lambda: self.inline(output.operator, [*left, *right]), right)

    def scan_rows(
        self, output: ir.Reduce | ir.Scan, flags: Var, arrays: Sequence[Var]
    ) -> list[Var]:
        """A segmented scan: nothing is carried past a flag."""
        left, right = ([Var(BOOL), *(Var(a.scalar) for a in arrays)] for _ in range(2))

        def combine(*_: Var) -> list[Atom]:
            goes_on = self.apply(EQ, right[0], FALSE)
            totals = self.combined(output, goes_on, left[1:], right[1:])
            return [self.apply(OR, left[0], right[0]), *totals]

        scan = ir.Scan(self.body([*left, *right], combine), (FALSE, *output.neutral))
        body = self.body([Var(I64)], lambda e: [self.index(a, e) for a in (flags, *arrays)])
        return list(self.parallel([self.total], body, [scan])[1:])

    def read_back(self, channel: ir.Channel, arrays: Sequence[Var]) -> None:
        """Binds a row's results, for the statements that follow in the outer body."""
        assert self.length is not None
        (row,), output = self.op.body.params, channel.output

        def totals() -> list[Var]:
            last = self.minus(self.index(self.ends, row), ONE)
            return [self.index(array, last) for array in arrays]

        with self.nested() as statements:
            if isinstance(output, ir.Reduce):
                found = either(self, self.apply(LT, ZERO, self.length), totals, output.neutral)
                ops: list[ir.Op] = [*map(ir.Same, found)]
            else:
                part = ir.Slice(self.start_of(row), self.length, ONE)
                ops = [ir.Index(array, (part,)) for array in arrays]
            for result, op in zip(channel.results, ops):
                self.add([result], op)
        self.prefix += statements

    def existing(self, channel: ir.Channel) -> Var | None:
        return self.written.get(channel.values[0]) or super().existing(channel)


def _reads_along(inner: ir.Parallel) -> bool:
    """Whether a row goes through memory, which a thread for each row would not coalesce."""
    moving = dependents(inner.body, set(inner.body.params))
    accesses = (s for s in walk(inner.body) if isinstance(s.op, (ir.Index, ir.Update)))
    return any(statement.results[0] in moving for statement in accesses)
