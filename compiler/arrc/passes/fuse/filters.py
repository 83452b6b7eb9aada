"""Filter fusion: the one operation that reads what a filter kept runs under the filter's test.

ys = filter p xs; s = sum ys    ->    s = sum of (if p xs[i] then xs[i] else 0)
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import Effect, may, may_overwrite
from arrc.ir.builder import Builder
from arrc.ir.traverse import free_vars, parallel_statement
from arrc.ir.types import Atom, Const, Var
from arrc.passes.expand import with_statements
from arrc.passes.fuse.reads import Accesses, replace_reads, uses_beyond_own_row
from arrc.passes.remarks import remark

# A long chain of filters is cut into pieces, since each test is made knowing all before it.
MAX_TEST_STATEMENTS = 64


def fuse_filters(body: ir.Body) -> ir.Body:
    """The consumer's body runs where the filter's test holds, and elsewhere has no effect."""
    if not any(map(_filter_of, body.statements)):
        return body
    uses = Counter(var for s in body.statements for var in free_vars(s)) + Counter(body.results)
    accesses = Accesses(body)
    statements: dict[ir.Statement, None] = {}
    # Filters that nothing has used yet, and so can still move down, by their results.
    unused: dict[Atom, ir.Statement] = {}
    for statement in body.statements:
        if may_overwrite(statement.op):
            ended = accesses.overwrites(statement)
            unused = {r: s for r, s in unused.items() if ended.isdisjoint(accesses.reads(s))}
        op = statement.op
        source = unused.get(op.space[0]) if isinstance(op, ir.Parallel) and op.space else None
        for var in free_vars(statement):
            for result in unused[var].results if var in unused else ():
                del unused[result]
        if source and (fused := _fused(source, statement, uses)):
            remark("filter fusion", source.span)
            del statements[source]
            statement = fused
        statements[statement] = None
        if _filter_of(statement):
            unused.update(dict.fromkeys(statement.results, statement))
    return with_statements(body, statements)


def _filter_of(statement: ir.Statement) -> ir.Channel | None:
    op = statement.op
    if isinstance(op, ir.Parallel) and [type(output) for output in op.outputs] == [ir.Filter]:
        return next(op.channels(statement.results))
    return None


def _fused(
    source: ir.Statement, consumer: ir.Statement, uses: Counter[Atom]
) -> ir.Statement | None:
    kept, op = _filter_of(source), consumer.op
    assert kept and isinstance(source.op, ir.Parallel) and isinstance(op, ir.Parallel)
    (count, *arrays), (test, *elements) = kept.results, kept.values
    if (
        op.sequential != source.op.sequential
        or len(source.op.body.statements) > MAX_TEST_STATEMENTS
        or not _can_skip_points(op)
        or any(uses[array] > (array in free_vars(op.body)) for array in arrays)
        or not uses_beyond_own_row(op).isdisjoint([*kept.results, *op.body.params])
    ):
        return None
    rows = dict(zip(arrays, elements))
    inner = replace_reads(op.body.statements, rows, lambda _, read: rows[read.array])
    then = ir.Body((), tuple(inner), op.body.results)
    if op.body.params[0] in free_vars(then):
        return None
    builder = Builder(consumer.span)
    values = builder.branch(test, then, ir.Body((), (), tuple(_without_effect(op))))
    guarded = ir.Parallel((), ir.Body((), (), values), op.outputs)
    channels = list(guarded.channels(consumer.results))
    maps = [channel for channel in channels if isinstance(channel.output, ir.Map)]
    others = [channel for channel in channels if not isinstance(channel.output, ir.Map)]
    if maps or uses[count] > 1:
        mapped = (test, *(channel.values[0] for channel in maps))
        results: tuple[Var, ...] = (count, *(channel.results[0] for channel in maps))
        others.append(ir.Channel(ir.Filter(len(maps)), mapped, results))
    return parallel_statement(source, [*source.op.body.statements, *builder.statements], others)


def _can_skip_points(op: ir.Parallel) -> bool:
    """Work with loops in it is better done on the packed elements."""
    return not (
        any(isinstance(output, (ir.Scan, ir.InPlace)) for output in op.outputs)
        or any(value.is_array for value in op.body.results)
        or any(may(s.op, Effect.LOOPS | Effect.CALLS) for s in op.body.statements)
    )


def _without_effect(op: ir.Parallel) -> Iterator[Atom]:
    """A neutral element, a position out of bounds, or a test that fails."""
    for channel in op.channels(()):
        if isinstance(channel.output, ir.Reduce):
            yield from channel.output.neutral
        else:
            filler = -1 if isinstance(channel.output, (ir.Scatter, ir.Hist)) else 0
            yield from (Const(value.scalar, filler) for value in channel.values)
