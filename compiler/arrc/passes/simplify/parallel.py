"""SOAC simplification, after Futhark's: rules for maps and scatters, and unrolling.

    map id xs  ->  xs       map (\\_ -> x) xs  ->  replicate n x       map f [a, b]  ->  [f a, f b]

A body reads its inputs by indexing. So an unused input is dead code, and the rules of `indexing`
turn an `iota` input into the index and a replicated one into its value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TypeAlias

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import has_effects
from arrc.ir.traverse import Substitution, bodies_of, free_vars, parallel_statement, walk
from arrc.ir.types import I64, ZERO, Atom, Const, Var, as_var
from arrc.passes.index_maps import joined_row, whole
from arrc.passes.simplify.context import BOUND, Context, Rewrite, Rules

RULES = rule = Rules()

MAX_UNROLLED = 8
MAX_COPIED_STATEMENTS = 200

Replacement: TypeAlias = Callable[[], Sequence[ir.Op]]
ChannelRule: TypeAlias = Callable[[ir.Parallel, ir.Channel, Context], Replacement | None]


def on_channels(kind: type[ir.Output]) -> Callable[[ChannelRule], Callable[..., Rewrite]]:
    """Makes a rule from one that says how an output's results can be had without the operation.

    The body must hold no assertion, since that would go with the last output.
    """

    def lift(find: ChannelRule) -> Callable[..., Rewrite]:
        @wraps(find)
        def apply(op: ir.Parallel, ctx: Context) -> Rewrite:
            if len(op.space) != 1 or not any(type(output) is kind for output in op.outputs):
                return None
            channels = list(op.channels(ctx.statement.results))
            found = [find(op, c, ctx) if type(c.output) is kind else None for c in channels]
            if not any(found) or has_effects(op.body):
                return None
            if kept := [channel for channel, other in zip(channels, found) if not other]:
                ctx.statements.append(parallel_statement(ctx.statement, op.body.statements, kept))
            for channel, replacement in zip(channels, found):
                for result, new in zip(channel.results, replacement() if replacement else ()):
                    ctx.add([result], new)
            return BOUND

        return apply

    return lift


def is_invariant(atom: Atom, op: ir.Parallel) -> bool:
    return isinstance(atom, Const) or atom in free_vars(op.body)


@rule(ir.Parallel)
def empty_space(op: ir.Parallel, ctx: Context) -> Rewrite:
    """Over no point, a reduction is its neutral element and a scatter its destination."""
    if op.space != (ZERO,):
        return None
    for channel in op.channels(ctx.statement.results):
        output = channel.output
        given = output.neutral if isinstance(output, ir.Reduce) else output.into
        for k, result in enumerate(channel.results):
            if not given:
                new = ir.Blank(result.scalar, result.shape) if result.is_array else ir.Same(ZERO)
                ctx.add([result], new)
            else:
                ctx.add([result], ir.Same(given[k]) if output.into else _fresh(given[k]))
    return BOUND


def _fresh(value: Atom) -> ir.Op:
    return ir.Copy(as_var(value)) if value.is_array else ir.Same(value)


@rule(ir.Parallel)
def unroll(op: ir.Parallel, ctx: Context) -> Rewrite:
    """An operation over one element, or over a short literal, becomes scalar code."""
    count = op.space[0].value if len(op.space) == 1 and isinstance(op.space[0], Const) else 0
    if count != 1 and not (0 < count <= MAX_UNROLLED and _walks_literal(op, count, ctx)):
        return None
    if not all(isinstance(output, (ir.Map, ir.Reduce, ir.Scan)) for output in op.outputs):
        return None
    points = [ctx.inline(op.body, [Const(I64, k)]) for k in range(count)]
    first = 0
    for channel in op.channels(ctx.statement.results):
        output = channel.output
        rows = [values[first : first + output.takes] for values in points]
        first += output.takes
        if isinstance(output, (ir.Reduce, ir.Scan)):
            total = output.neutral
            rows = [total := ctx.inline(output.operator, [*total, *row]) for row in rows]
        for result, column in zip(channel.results, zip(*rows)):
            reduces = isinstance(output, ir.Reduce)
            ctx.add([result], _fresh(column[-1]) if reduces else ir.Literal(column))
    return BOUND


def _walks_literal(op: ir.Parallel, count: int, ctx: Context) -> bool:
    statements = [statement for body in bodies_of(op) for statement in walk(body)]
    return (
        count * len(statements) <= MAX_COPIED_STATEMENTS
        and not any(isinstance(s.op, (ir.Parallel, ir.Loop)) for s in statements)
        and any(isinstance(ctx.definition(var), ir.Literal) for var in free_vars(op.body))
    )


@rule(ir.Parallel)
@on_channels(ir.Map)
def map_of_index(op: ir.Parallel, channel: ir.Channel, ctx: Context) -> Replacement | None:
    """`tabulate n id` is `iota n`."""
    return (lambda: [ir.Iota(op.space[0])]) if channel.values == op.body.params else None


@rule(ir.Parallel)
@on_channels(ir.Map)
def map_of_invariant(op: ir.Parallel, channel: ir.Channel, ctx: Context) -> Replacement | None:
    """`map (\\_ -> x) xs` is `replicate n x`."""
    (value,), (result,) = channel.values, channel.results
    if is_invariant(value, op) and value.shape == result.shape[1:]:
        return lambda: [ir.Replicate(op.space[0], value)]
    return None


def _rows_of(value: Atom, op: ir.Parallel, ctx: Context) -> ir.Index | None:
    """If `value` is row `i` of an array outside the body, the view of the first `n` of them."""
    read = ctx.definition(value)
    if not isinstance(read, ir.Index) or read.subscripts[-1:] != op.body.params:
        return None
    outer = read.subscripts[:-1]
    for position, size in zip(outer, read.array.shape):
        if not isinstance(position, (Var, Const)) or not is_invariant(position, op):
            return None
        if not ctx.facts.within(position, size):
            return None
    if not is_invariant(read.array, op):
        return None
    return ir.Index(read.array, (*outer, whole(op.space[0])))


@rule(ir.Parallel)
@on_channels(ir.Map)
def map_of_input(op: ir.Parallel, channel: ir.Channel, ctx: Context) -> Replacement | None:
    """`map id xs` is `xs`, or a copy if either is overwritten."""
    (value,), (result,) = channel.values, channel.results
    rows = _rows_of(value, op, ctx)
    if rows is None or value.shape != result.shape[1:]:
        return None
    return lambda: [ctx.share(result, ctx.emit(rows), rows.array)]


@rule(ir.Parallel)
@on_channels(ir.Map)
def map_of_view(op: ir.Parallel, channel: ir.Channel, ctx: Context) -> Replacement | None:
    """`map flatten xs` and `map transpose xs` are one reshape or transpose of all of `xs`."""
    (value,), (result,) = channel.values, channel.results
    view = ctx.definition(value)
    if not isinstance(view, (ir.Reshape, ir.Transpose)) or value.shape != result.shape[1:]:
        return None
    if (rows := _rows_of(view.array, op, ctx)) is None:
        return None

    def replacement() -> list[ir.Op]:
        if isinstance(view, ir.Reshape):
            new = ctx.emit(ir.Reshape(ctx.emit(rows), result.shape))
        else:
            new = ctx.emit(ir.Transpose(ctx.emit(rows), (0, *(k + 1 for k in view.order))))
        return [ctx.share(result, new, rows.array)]

    return replacement


@rule(ir.Parallel)
def map_of_concat(op: ir.Parallel, ctx: Context) -> Rewrite:
    """`map2 (++) xss yss` becomes one nest over the whole result, like `map (rotate k)`."""
    returned = [v for c in op.channels(()) if isinstance(c.output, ir.Map) for v in c.values]
    joins = {
        value: made
        for value in returned
        if isinstance(made := ctx.definition(value), ir.Concat)
        and not is_invariant(value, op)
        and all(isinstance(ctx.definition(part), ir.Index) for part in made.arrays)
    }
    if not joins:
        return None
    with ctx.nested() as statements:
        for statement in op.body.statements:
            if statement.results and (join := joins.get(statement.results[0])):
                j = Var(I64)
                row = ctx.body([j], lambda j, join=join: [joined_row(ctx, join.arrays, j)])
                ctx.add(statement.results, ir.Parallel((join.count,), row, (ir.Map(),)))
            else:
                statements.append(statement)
    body = ir.Body(op.body.params, tuple(statements), op.body.results)
    return ir.Parallel(op.space, body, op.outputs, op.sequential)


@rule(ir.Parallel)
def duplicate_result(op: ir.Parallel, ctx: Context) -> Rewrite:
    """A value that is mapped twice is collected once."""
    if len(op.outputs) < 2:
        return None
    firsts: dict[Atom, Var] = {}
    kept: list[ir.Channel] = []
    duplicates: list[tuple[Var, Var]] = []
    for channel in op.channels(ctx.statement.results):
        if isinstance(channel.output, ir.Map):
            first = firsts.setdefault(channel.values[0], channel.results[0])
            if first is not channel.results[0]:
                duplicates.append((channel.results[0], first))
                continue
        kept.append(channel)
    if not duplicates:
        return None
    ctx.statements.append(parallel_statement(ctx.statement, op.body.statements, kept))
    for result, first in duplicates:
        ctx.add([result], ctx.share(result, first, first))
    return BOUND


@rule(ir.Parallel)
def dead_writes(op: ir.Parallel, ctx: Context) -> Rewrite:
    """A write to a negative position is never made."""

    def live_writes(output: ir.Scatter, values: tuple[Atom, ...]) -> list[tuple[Atom, ...]]:
        writes = (values[k : k + output.rank + 1] for k in range(0, len(values), output.rank + 1))
        return [w for w in writes if not any(isinstance(a, Const) and a.value < 0 for a in w[:-1])]

    channels = list(op.channels(ctx.statement.results))
    for k, channel in enumerate(channels):
        output = channel.output
        if not isinstance(output, ir.Scatter):
            continue
        writes = live_writes(output, channel.values)
        if len(writes) == output.writes or (not writes and has_effects(op.body)):
            continue
        fewer = ir.Scatter(output.into, output.rank, len(writes))
        channels[k : k + 1] = [ir.Channel(fewer, sum(writes, ()), channel.results)] * bool(writes)
        ctx.statements.append(parallel_statement(ctx.statement, op.body.statements, channels))
        return BOUND if writes else ctx.bind(channel.results, output.into)
    return None


@rule(ir.Parallel)
def scatter_of_concats(op: ir.Parallel, ctx: Context) -> Rewrite:
    """`scatter xs (is ++ js) (vs ++ ws)` makes two writes a point, if all four are as long."""
    scatters = [output for output in op.outputs if isinstance(output, ir.Scatter)]
    if len(op.space) != 1 or not scatters or len(scatters) < len(op.outputs):
        return None
    (index,) = op.body.params
    joins: dict[Var, ir.Concat] = {}
    for statement in op.body.statements:
        if index in free_vars(statement):
            read = statement.op
            if not isinstance(read, ir.Index) or read.subscripts != (index,):
                return None
            if not isinstance(made := ctx.definition(read.array), ir.Concat):
                return None
            joins[read.array] = made
    splits = {tuple(part.shape[0] for part in join.arrays) for join in joins.values()}
    if len(splits) != 1 or index in op.body.results:
        return None
    (lengths,) = splits
    others = [s for s in op.body.statements if index not in free_vars(s)]
    if (
        len(set(lengths)) != 1
        or any(join.count != op.space[0] for join in joins.values())
        or not all(ctx.is_stable(*join.arrays) for join in joins.values())
        or any(not joins.keys().isdisjoint(free_vars(statement)) for statement in others)
    ):
        return None
    position = Var(I64)
    with ctx.nested() as statements:
        copies = []
        for k in range(len(lengths)):
            parts = Substitution({array: join.arrays[k] for array, join in joins.items()})
            copy = ir.Body((), (), ctx.inline(parts.body(op.body), [position]))
            copies.append(list(ir.Parallel((), copy, op.outputs).channels(())))
    values = tuple(v for channels in zip(*copies) for c in channels for v in c.values)
    outputs = tuple(ir.Scatter(o.into, o.rank, o.writes * len(lengths)) for o in scatters)
    body = ir.Body((position,), tuple(statements), values)
    return ir.Parallel(lengths[:1], body, outputs, op.sequential)
