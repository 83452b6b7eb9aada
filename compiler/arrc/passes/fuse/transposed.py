"""Fusion of nests over transposed spaces: one along a matrix's rows, and one down its columns.

    q = map (dot p) A                        for each band of rows, in parallel:
    s = map (dot r) (transpose A)     ->       for each row i of the band:
                                                 q[i] = dot p A[i]
                                                 totals[band] += r[i] * A[i]
                                             s = the sum of the totals

The second nest is interchanged and strip-mined, so that both go through the rows in one order and
the matrix is read from memory once. It may use the first's result for the same row, as in
`(A @ x) @ A`. Each column is still combined in order. This is for a CPU, and pays only for a matrix
that is larger than the cache, so the original code stays as a second version.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.analysis.cost import repeat_cost
from arrc.ir.analysis.effects import has_effects
from arrc.ir.builder import Builder, FoldingBuilder, binds
from arrc.ir.traverse import Substitution, free_vars, map_bodies, renamed, walk
from arrc.ir.types import FALSE, I64, ONE, Atom, Const, Var
from arrc.passes.expand import needed_for, with_statements
from arrc.passes.fuse.heuristics import Profile
from arrc.passes.fuse.merge import merge_operations
from arrc.passes.fuse.order import Dependencies
from arrc.passes.fuse.reads import mapped_by, replace_reads, uses_beyond_own_row
from arrc.passes.remarks import remark

# A smaller matrix stays in the cache between the nests. A row must fill vectors many times, and
# fit in a core's cache beside its totals.
MIN_MATRIX_BYTES = 32 << 20
MIN_ROW_BYTES, MAX_ROW_BYTES = 1 << 10, 256 << 10
# The totals have a row for each band, so bands must be few beside the matrix, yet occupy threads.
MIN_BAND, MIN_BANDS, MAX_BANDS = 32, 4, 128
# With more additions for an element than this, memory is not what limits the nest.
MAX_ELEMENT_COST = 32


@dataclass(frozen=True, slots=True)
class _Columns:
    """A nest whose `inner` statement reduces each column. `reduction` has all that it needs."""

    statement: ir.Statement
    outer: ir.Parallel
    inner: ir.Statement
    reduction: ir.Parallel


def fuse_transposed(body: ir.Body) -> ir.Body:
    """Works on host code, at any depth of its loops and branches."""
    body = with_statements(
        body,
        (
            s if isinstance(s.op, ir.Parallel) else map_bodies(s, fuse_transposed)
            for s in body.statements
        ),
    )
    while fused := _fuse_a_pair(body):
        body = fused
    return body


def _fuse_a_pair(body: ir.Body) -> ir.Body | None:
    for first, second, columns, matrix in _pairs(body.statements):
        rows, dependencies = body.statements[first], Dependencies(body)
        order = dependencies.order({first: second})
        if len(order) < len(body.statements) - 1 or second in dependencies.of(first):
            continue
        builder = FoldingBuilder(rows.span)
        if (pays := _pays(builder, columns, matrix)) == FALSE:
            continue
        remark("fusion of transposed nests", columns.statement.span)
        results = (*rows.results, *columns.statement.results)
        with builder.nested() as banded:
            _in_bands(builder, rows, columns)
        versions = (banded, (rows, columns.statement))
        then, otherwise = (renamed(ir.Body((), tuple(each), results)) for each in versions)
        builder.add(results, ir.If(pays, then, otherwise))
        placed = (builder.statements if k == second else [body.statements[k]] for k in order)
        return with_statements(body, (statement for each in placed for statement in each))
    return None


def _pairs(statements: Sequence[ir.Statement]) -> Iterator[tuple[int, int, _Columns, Var]]:
    """The positions of a nest along rows and of one down columns, and the matrix that they read."""
    nests = {k: s.op for k, s in enumerate(statements) if isinstance(s.op, ir.Parallel)}
    nests = {k: op for k, op in nests.items() if len(nests) > 1 and _is_plain_nest(op)}
    for second, outer in nests.items():
        if columns := _columns(statements[second], outer):
            down = _matrices(columns.reduction, *outer.body.params)
            for first, op in nests.items():
                shared = [m for m in _matrices(op) if m in down]
                fits = first != second and op.space == columns.reduction.space
                if shared and fits and _can_feed(statements[first], columns):
                    yield first, second, columns, shared[0]


def _is_plain_nest(op: ir.Parallel) -> bool:
    """Two levels, whose points give scalars and overwrite nothing."""
    return (
        len(op.space) == 1
        and not op.sequential
        and not any(output.into for output in op.outputs)
        and not any(value.is_array for value in op.body.results)
        and Profile.of(op).depth == 2
    )


def _columns(statement: ir.Statement, outer: ir.Parallel) -> _Columns | None:
    found = [s for s in outer.body.statements if isinstance(s.op, ir.Parallel)]
    if len(found) != 1 or has_effects(outer.body):
        return None
    (inner,), local = found, binds(outer.body)
    op = inner.op
    assert isinstance(op, ir.Parallel)
    if op.sequential or len(op.space) != 1 or any(r.is_array for r in inner.results):
        return None
    for output in op.outputs:
        if not isinstance(output, ir.Reduce):
            return None
        if not local.isdisjoint((*op.space, *output.neutral, *free_vars(output.operator))):
            return None
    before = outer.body.statements[: outer.body.statements.index(inner)]
    element = needed_for(op.body.params, (*before, *op.body.statements), op.body.results)
    if repeat_cost(element.statements) > MAX_ELEMENT_COST:
        return None
    return _Columns(statement, outer, inner, replace(op, body=element))


def _matrices(op: ir.Parallel, column: Var | None = None) -> list[Var]:
    """Those of which `op` reads its own row: at `column`, or else along an inner operation."""
    inner = (s.op for s in op.body.statements if isinstance(s.op, ir.Parallel))
    columns = [column] if column else [index for each in inner for index in each.body.params]
    wanted = [(*op.body.params, index) for index in columns]
    reads = (s.op for s in walk(op.body) if isinstance(s.op, ir.Index))
    return [
        read.array
        for read in reads
        if len(read.array.shape) == 2
        and read.array in free_vars(op.body)
        and tuple(s if isinstance(s, ir.Slice) else ir.position(s) for s in read.subscripts)
        in wanted
    ]


def _can_feed(rows: ir.Statement, columns: _Columns) -> bool:
    """Whether the reductions use of the other nest's results at most the element for their row."""
    needs = {*free_vars(ir.Statement((), columns.reduction)), *columns.outer.space}
    used = needs.intersection(rows.results)
    return used <= set(mapped_by(rows)) - uses_beyond_own_row(columns.reduction)


def _pays(b: FoldingBuilder, columns: _Columns, matrix: Var) -> Atom:
    (height,), (width,) = columns.reduction.space, columns.outer.space

    def elements(size: int) -> Const:
        return Const(I64, size // matrix.scalar.size)

    bounds = [
        (Const(I64, MIN_BAND * MIN_BANDS), height),
        (elements(MIN_ROW_BYTES), width),
        (width, elements(MAX_ROW_BYTES)),
        (elements(MIN_MATRIX_BYTES), b.product([height, width])),
    ]
    return b.all(b.apply(p.LE, low, high) for low, high in bounds)


def _in_bands(b: FoldingBuilder, rows: ir.Statement, columns: _Columns) -> None:
    """One pass computes the first nest's values and the totals; then each nest does its outputs."""
    along, reduction = rows.op, columns.reduction
    assert isinstance(along, ir.Parallel)
    (height,), count = along.space, len(along.body.results)

    def parts(size: Atom, each: Atom) -> Atom:
        return b.apply(p.QUOT, b.plus(size, b.minus(each, ONE)), each)

    length = b.apply(p.MAX, parts(height, Const(I64, MAX_BANDS)), Const(I64, MIN_BAND))
    bands = parts(height, length)

    def band(number: Var) -> Sequence[Atom]:
        start = b.apply(p.MUL, number, length)

        def row(k: Var, *state: Var) -> Sequence[Atom]:
            i = b.plus(start, k)
            values = b.inline(along.body, [i])
            kept = [b.emit(ir.Update(array, (k,), v)) for array, v in zip(state, values)]
            known = {c.results[0]: c.values[0] for c in _with(along, values).channels(rows.results)}
            return [*kept, *_add_row(b, columns, i, known, state[count:])]

        blanks = [b.emit(ir.Blank(value.scalar, (length,))) for value in along.body.results]
        totals = [
            b.emit(ir.Replicate(columns.outer.space[0], neutral))
            for output in reduction.outputs
            if isinstance(output, ir.Reduce)
            for neutral in output.neutral
        ]
        results = b.loop([*blanks, *totals], row, b.apply(p.MIN, length, b.minus(height, start)))
        # Now that they are side by side, the nests' inner operations may merge.
        b.statements[-1] = map_bodies(b.statements[-1], merge_operations)
        return results

    made = b.tabulate([bands], band)
    flat = [b.emit(ir.Reshape(array, (b.product([bands, length]),))) for array in made[:count]]
    values = b.body([Var(I64)], lambda i: [b.index(array, i) for array in flat])
    b.add(rows.results, replace(along, body=values))

    b.span, outer = columns.statement.span, columns.outer
    totals = b.body([Var(I64)], lambda k: [b.index(t, k, *outer.body.params) for t in made[count:]])
    merged = replace(columns.inner, op=replace(reduction, space=(bands,), body=totals))
    rest = (merged if s is columns.inner else s for s in outer.body.statements)
    b.add(columns.statement.results, replace(outer, body=with_statements(outer.body, rest)))


def _with(op: ir.Parallel, values: Sequence[Atom]) -> ir.Parallel:
    return replace(op, body=ir.Body((), (), tuple(values)))


def _add_row(
    b: Builder, columns: _Columns, i: Atom, known: dict[Var, Atom], totals: Sequence[Var]
) -> tuple[Var, ...]:
    """Combines row `i` into the totals. `known` has the other nest's results for that row."""
    reduction = columns.reduction

    def element(j: Var) -> list[Atom]:
        copy = Substitution({columns.outer.body.params[0]: j}, renaming=True).body(reduction.body)
        statements = replace_reads(copy.statements, known, lambda _, read: known[read.array])
        values = b.inline(with_statements(copy, statements), [i])
        combined: list[Atom] = []
        for channel in _with(reduction, values).channels(tuple(totals)):
            assert isinstance(channel.output, ir.Reduce)
            old = [b.index(total, j) for total in channel.results]
            combined += b.inline(channel.output.operator, [*old, *channel.values])
        return combined

    return b.tabulate(columns.outer.space, element)
