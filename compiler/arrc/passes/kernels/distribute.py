"""Loop distribution: a second version of an imperfect nest, in which each part is a kernel.

    parallel (i < n)                        ss = parallel (i < n, j < m) reduce xs[i, j]
      s = sum xs[i]                   ->    parallel (i < n, j < m) map xs[i, j] / ss[i]
      map (xs[i] / s)

Each inner operation runs over the outer and the inner space together, and what passes from one to
the next is kept in arrays. That pays where the outer points are too few to fill a GPU, where
it exposes a matrix product, and where inner operations go down columns or only checks stand in the
way of a perfect nest, since such kernels can then be tiled. On a CPU only a product repays it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import repeat_cost
from arrc.ir.analysis.effects import is_effect, is_total
from arrc.ir.builder import Builder, FoldingBuilder, binds
from arrc.ir.prims import LE
from arrc.ir.traverse import parallel_statement, renamed
from arrc.ir.types import BOOL, FALSE, I64, TRUE, ZERO, Array, Atom, Const, Var
from arrc.passes.expand import needed_for
from arrc.passes.kernels import thresholds
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.collapse import (
    SINK_BUDGET,
    can_leave,
    depends_on,
    emit_joined,
    join,
    run_once,
)
from arrc.passes.kernels.products import Product, has_inner_product, product_of
from arrc.passes.kernels.rows import with_positions
from arrc.passes.remarks import remark


class _Test(FoldingBuilder):
    def at_least(self, least: int, *space: Atom) -> Atom:
        return self.apply(LE, Const(I64, least), self.product(space))

    def at_most(self, most: int, *space: Atom) -> Atom:
        return self.apply(LE, self.product(space), Const(I64, most))

    def any(self, conditions: Sequence[Atom]) -> Atom:
        never: Atom = FALSE
        return reduce(self.either, conditions, never)

    def is_starved(self, outer: Sequence[Atom], inner: Sequence[Sequence[Atom]]) -> Atom:
        long = [self.at_least(thresholds.MANY_POINTS, *space) for space in dict.fromkeys(inner)]
        return self.all([self.at_most(thresholds.FEW_POINTS - 1, *outer), self.any(long)])

    def is_large(self, product: Product) -> Atom:
        sides = [self.at_least(thresholds.PRODUCT_SIDE, side) for side in product.space[-2:]]
        return self.all([*sides, self.at_least(thresholds.PRODUCT_DEPTH, product.depth)])


def _reads_columns(op: ir.Parallel) -> bool:
    """Whether an inner operation goes down the column that the outer point names."""
    for inner in (s.op for s in op.body.statements if isinstance(s.op, ir.Parallel)):
        for read in (s.op for s in inner.body.statements if isinstance(s.op, ir.Index)):
            *others, last = read.subscripts or [None]
            if last == op.body.params[-1] and inner.body.params[-1] in others:
                return True
    return False


def _is_perfect_but_for_checks(op: ir.Parallel) -> bool:
    inner = [s for s in op.body.statements if isinstance(s.op, ir.Parallel)]
    has_checks = any(isinstance(statement.op, ir.Assert) for statement in op.body.statements)
    is_returned = len(inner) == 1 and set(op.body.results) <= set(inner[0].results)
    return has_checks and is_returned and all(output == ir.Map() for output in op.outputs)


class Distribution(Builder):
    """Builds the distributed version of a nest, going through its body in order.

    Each inner operation becomes a kernel, whose results are `stored` for every outer point. The
    scalar code between them joins `prefix`, which each later kernel starts with: at an outer point,
    it recomputes or reads back all that the body has bound so far.
    """

    name = "loop distribution"

    def __init__(self, statement: ir.Statement, fills: Fills) -> None:
        super().__init__(statement.span)
        assert isinstance(statement.op, ir.Parallel)
        self.statement, self.op, self.fills = statement, statement.op, fills
        self.local = binds(self.op.body)
        self.prefix: list[ir.Statement] = []
        self.stored: dict[Atom, Var] = {}
        self.products: list[Product] = []

    def inner_spaces(self) -> list[tuple[Atom, ...]]:
        return [s.op.space for s in self.op.body.statements if isinstance(s.op, ir.Parallel)]

    def build(self) -> bool:
        """Emits this version, and tells whether the nest has one."""
        spelled = Builder(self.span)
        for statement in self.op.body.statements:
            spelled.span = statement.span
            self.fills.note(statement)
            self.fills.spell_out(spelled, statement)
        for statement in spelled.statements:
            self.span, op = statement.span, statement.op
            if not (
                self.emit_inner(statement, op)
                if isinstance(op, ir.Parallel)
                else self.keep(statement)
            ):
                return False
        self.span = self.statement.span
        self.finish()
        return True

    def keep(self, statement: ir.Statement) -> bool:
        """Deals with a sequential statement, unless it is too costly to repeat."""
        if can_leave(statement, self.local):
            run_once(self, [statement], self.op.space)
        else:
            self.prefix.append(statement)
            return isinstance(statement.op, ir.Assert) or repeat_cost([statement]) <= SINK_BUDGET
        return True

    def run_checks(self) -> None:
        """Gives the prefix's assertions a kernel of their own, so that no other repeats them."""
        if not any(is_effect(statement.op) for statement in self.prefix):
            return
        # The host asks for a result that it cannot foresee, or the kernel would be dead code.
        passed = ir.Statement((Var(BOOL),), ir.Same(TRUE, opaque=True))
        body = renamed(needed_for(self.op.body.params, [*self.prefix, passed], passed.results))
        bins = self.emit(ir.Literal((FALSE,)))
        body = ir.Body(body.params, body.statements, (ZERO, *body.results))
        (marks,) = self.parallel(self.op.space, body, [ir.Scatter((bins,))])
        holds = self.index(marks, ZERO)
        run_once(self, [ir.Statement((), ir.Assert(holds, ("a check has failed",)))], self.op.space)
        self.forget_checks()

    def forget_checks(self) -> None:
        self.prefix = [statement for statement in self.prefix if not is_effect(statement.op)]

    def test(self) -> ir.Body:
        """Whether to run this version. The inner sizes may come from statements of the body."""
        test = _Test(self.span)
        test.statements += [s for s in self.statements if is_total(s.op)]
        pays = test.is_starved(self.op.space, self.inner_spaces())
        large = [*map(test.is_large, dict.fromkeys(self.products))]
        if _reads_columns(self.op) or _is_perfect_but_for_checks(self.op):
            spaces = ((*self.op.space, *space) for space in dict.fromkeys(self.inner_spaces()))
            large += [test.at_least(thresholds.MANY_POINTS, *space) for space in spaces]
        if large:
            pays = test.all([test.any([pays, *large]), self.fits(test, thresholds.MOST_STORED)])
        return renamed(needed_for((), test.statements, [pays]))

    def fits(self, test: _Test, most: int) -> Atom:
        shapes = [*(p.space for p in self.products), *(a.shape for a in self.stored.values())]
        return test.all([test.at_most(most, *shape) for shape in dict.fromkeys(shapes)])

    def expose_products(self, kernel: ir.Statement) -> None:
        """Emits a kernel, with any product inside it as a kernel of its own."""
        assert isinstance(kernel.op, ir.Parallel)
        inner = Distribution(kernel, self.fills)
        if product := product_of(kernel.op):
            remark("distribution exposes a product", kernel.span)
            self.products.append(product)
        elif has_inner_product(kernel.op) and inner.build():
            self.statements += inner.statements
            self.products += inner.products
            return
        self.statements.append(kernel)

    def emit_inner(self, statement: ir.Statement, inner: ir.Parallel) -> bool:
        sizes = (*inner.space, *(size for result in statement.results for size in result.shape))
        if not self.local.isdisjoint(sizes) or any(isinstance(o, ir.Filter) for o in inner.outputs):
            return False
        self.run_checks()
        space, point = self.op.space, self.op.body.params
        arrays = tuple(Var(Array(r.scalar, (*space, *r.shape)), r.name) for r in statement.results)
        if any(output.into for output in inner.outputs):
            emitted = self.writes(inner, arrays)
        else:
            body = renamed(needed_for(point, [*self.prefix, statement], statement.results))
            nest = ir.Parallel(space, body, (ir.Map(),) * len(arrays))
            if emitted := join(self, ir.Statement(arrays, nest), self.fills):
                self.expose_products(self.statements.pop())
        for result, array in zip(statement.results, arrays):
            self.stored[result] = array
            self.prefix.append(ir.Statement((result,), ir.Index(array, point), statement.span))
        return emitted

    def writes(self, inner: ir.Parallel, arrays: tuple[Var, ...]) -> bool:
        """Scatters and histograms into stored rows, with the outer point as further positions."""
        values: list[Atom] = []
        outputs = []
        point = self.op.body.params
        for channel in inner.channels(()):
            output = channel.output
            if not isinstance(output, (ir.Scatter, ir.Hist)):
                return False
            into = tuple(self.stored.get(row, row) for row in output.into)
            taken, output = with_positions(channel.values, replace(output, into=into), point, 0)
            if depends_on(output, self.local):
                return False
            values += taken
            outputs.append(output)
        statements = [*self.prefix, *inner.body.statements]
        body = renamed(needed_for(point + inner.body.params, statements, values))
        self.add(arrays, ir.Parallel(self.op.space + inner.space, body, tuple(outputs)))
        return True

    def existing(self, channel: ir.Channel) -> Var | None:
        """The array that an output would make, if there is one already."""
        return self.stored.get(channel.values[0]) if channel.output == ir.Map() else None

    def finish(self) -> None:
        """Emits the outer operation itself, less the maps whose arrays already exist."""
        remaining, existing = [], {}
        for channel in self.op.channels(self.statement.results):
            if (array := self.existing(channel)) and array not in existing:
                existing[array] = ir.Statement(channel.results, ir.Same(array), self.span)
            else:
                remaining.append(channel)
        values = [value for channel in remaining for value in channel.values]
        body = needed_for(self.op.body.params, self.prefix, values)
        if remaining:
            last = parallel_statement(self.statement, body.statements, remaining)
            emit_joined(self, last, self.fills)
        else:
            self.run_checks()
        self.statements += existing.values()


class CpuDistribution(Distribution):
    def test(self) -> ir.Body:
        test = _Test(self.span)
        test.statements += [s for s in self.statements if is_total(s.op)]
        gains = test.any([self.gains(test, product) for product in dict.fromkeys(self.products)])
        pays = test.all([gains, self.fits(test, thresholds.CPU_MOST_STORED)])
        return renamed(needed_for((), test.statements, [pays]))

    def gains(self, test: _Test, product: Product) -> Atom:
        rows, columns = product.space[-2:]
        conditions = [
            test.at_least(2, rows),
            test.at_least(thresholds.CPU_PRODUCT_COLUMNS, columns),
            test.at_least(thresholds.CPU_PRODUCT_DEPTH, product.depth),
        ]
        if len(self.op.space) == 1 and all(output == ir.Map() for output in self.op.outputs):
            few_rows = test.at_most(thresholds.CPU_MANY_ROWS - 1, rows)
            uncached = test.at_least(thresholds.CPU_CACHED_OPERAND + 1, columns, product.depth)
            conditions.append(test.either(few_rows, uncached))
        return test.all(conditions)
