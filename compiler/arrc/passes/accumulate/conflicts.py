"""Privatisation: each chunk of a parallel operation accumulates in a copy, and these are merged.

    parallel (i < n)              copies = parallel (c < chunks)
      a[ks[i], j] += ...   ->       map (loop b = zeros for i in chunk c do b[ks[i], j] += ...)
                                  a += the sum of the copies

The number of chunks depends on sizes alone, so the result is the same on any number of threads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.accumulators import accumulate, filled, for_each, neutral_of
from arrc.ir.builder import FoldingBuilder, binds
from arrc.ir.traverse import Substitution, map_parts, renamed
from arrc.ir.types import I64, ONE, ZERO, Atom, Const, Var, as_var
from arrc.passes.accumulate.sites import Site, positions_of, shared_channels, sites_of, threaded
from arrc.passes.kernels.sequential import to_loop
from arrc.passes.remarks import remark

MAX_CHUNKS = Const(I64, 64)
# A chunk makes this many updates for each element of its copies, and this many more.
UPDATES_PER_ELEMENT = Const(I64, 8)
LEAST_UPDATES = Const(I64, 4096)
# Taken for the length of a loop that is not known beforehand.
USUAL_LENGTH = Const(I64, 8)


def is_disjoint(op: ir.Parallel, channel: ir.Channel) -> bool:
    """Whether each point keeps to its own part: along some dimension, its own index."""
    sites = sites_of(ir.Statement((), op), threaded(op, channel))
    positions = [positions_of(site.update) for site in sites]
    own = op.body.params[0]
    return not positions or any(all(at is own for at in along) for along in zip(*positions))


def _updates(b: FoldingBuilder, site: Site) -> Atom:
    """About how often an update runs."""
    local = set().union(*(binds(level.body) for level in site.levels))
    counts: list[Atom | None] = list(site.axes.values())
    counts += [lv.owner.op.count for lv in site.levels if isinstance(lv.owner.op, ir.Loop)]
    return b.product(
        [USUAL_LENGTH if n is None or n in local else b.convert(n, I64) for n in counts]
    )


def in_chunks(b: FoldingBuilder, statement: ir.Statement, op: ir.Parallel) -> None:
    """With too few updates to pay for copies, one thread makes them all in place."""
    remark("privatisation", statement.span)
    shared = shared_channels(statement)
    sites = (site for c in shared for site in sites_of(statement, threaded(op, c)))
    updates = reduce(b.plus, [_updates(b, site) for site in sites])
    elements = reduce(b.plus, [b.product(channel.results[0].shape) for channel in shared])
    each = b.plus(b.apply(p.MUL, elements, UPDATES_PER_ELEMENT), LEAST_UPDATES)
    chunks = b.apply(p.MIN, b.apply(p.QUOT, updates, b.apply(p.MAX, each, ONE)), MAX_CHUNKS)
    op = _writing_its_maps(b, statement, op)
    many = b.body((), lambda: _chunked(b, op, b.apply(p.MAX, chunks, ONE), private=True))
    one = b.body((), lambda: _chunked(b, op, ONE, private=False))
    b.add(statement.results, ir.If(b.apply(p.LT, ONE, chunks), many, one))


def _writing_its_maps(b: FoldingBuilder, statement: ir.Statement, op: ir.Parallel) -> ir.Parallel:
    inner, values, outputs = FoldingBuilder(statement.span), list[Atom](), list[ir.Output]()
    for channel in op.channels(statement.results):
        if isinstance(channel.output, ir.Map):
            blank = b.emit(ir.Blank(channel.results[0].scalar, channel.results[0].shape))
            values.append(inner.emit(ir.Update(blank, op.body.params, channel.values[0])))
            outputs.append(ir.Accumulator((blank,)))
        else:
            values += channel.values
            outputs.append(channel.output)
    body = ir.Body(op.body.params, (*op.body.statements, *inner.statements), tuple(values))
    return replace(op, body=body, outputs=tuple(outputs))


def _chunked(b: FoldingBuilder, op: ir.Parallel, chunks: Atom, private: bool) -> Sequence[Atom]:
    (count,), length = op.space, b.apply(p.QUOT, b.plus(op.space[0], b.minus(chunks, ONE)), chunks)
    copied = {
        o.into[0]: o.combine for o in op.outputs if isinstance(o, ir.Accumulator) and o.combine
    }
    copied = copied if private else {}

    def chunk(c: Var) -> Sequence[Atom]:
        start = b.apply(p.MUL, c, length)
        left = b.apply(p.MAX, b.apply(p.MIN, length, b.minus(count, start)), ZERO)
        copies = {a: filled(b, a.shape, neutral_of(prim, a.scalar)) for a, prim in copied.items()}
        names = Substitution(copies, renaming=True)
        body = b.body([Var(I64)], lambda k: b.inline(names.body(op.body), [b.plus(start, k)]))
        outputs = [map_parts(output, names.atom, renamed) for output in op.outputs]
        results = b.parallel([left], body, outputs)
        statement = b.statements.pop()
        assert isinstance(statement.op, ir.Parallel)
        to_loop(b, statement, statement.op)
        return results

    def of_chunks(output: ir.Output) -> ir.Output:
        if not isinstance(output, ir.Accumulator):
            return map_parts(output, lambda var: var, renamed)
        return ir.Map() if output.into[0] in copied else ir.Accumulator(output.into)

    def merged(array: Var, copies: Var) -> Var:
        def write(target: Var, at: tuple[Atom, ...]) -> Var:
            return accumulate(b, target, (), b.index(copies, *at), copied[array])

        return for_each(b, [chunks], array, copied[array], write)

    results = b.parallel([chunks], b.body([Var(I64)], chunk), list(map(of_chunks, op.outputs)))
    return [
        merged(c.output.into[0], as_var(result)) if copied.keys() & c.output.into else result
        for c in op.channels(results)
        for result in c.results
    ]
