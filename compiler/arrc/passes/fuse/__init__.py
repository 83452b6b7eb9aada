"""Loop fusion: fewer parallel operations, and fewer arrays between them.

    ys = parallel (i < n) map f xs[i]
    s = parallel (i < n) reduce ys[i]     ->     s = parallel (i < n) reduce f xs[i]

Operations over one space are merged into one (`merge`), also across a filter (`filters`) or a
flattening (`flattened`). An array that is read in some other order is computed where it is read,
if that repeats no costly work (`inline`). On a CPU, a nest down a matrix's columns joins one along
its rows (`transposed`). Bodies are fused from the outside in, since joining two brings their inner
operations together.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.traverse import map_bodies
from arrc.passes.expand import with_body, with_statements
from arrc.passes.fuse.filters import fuse_filters
from arrc.passes.fuse.flattened import nest_flattened
from arrc.passes.fuse.inline import inline_arrays
from arrc.passes.fuse.merge import merge_operations
from arrc.passes.fuse.transposed import fuse_transposed
from arrc.passes.simplify.dead_code import prune

MAX_ROUNDS = 4


def fuse(function: ir.Function, cpu_host: bool = False) -> ir.Function:
    body = _fuse(function.body)
    return with_body(function, fuse_transposed(body) if cpu_host else body)


def _fuse(body: ir.Body) -> ir.Body:
    for _ in range(MAX_ROUNDS):
        merged = merge_operations(body)
        body = inline_arrays(nest_flattened(fuse_filters(merged)))
        if body is merged:
            break
        body = prune(body)[0]
    return with_statements(body, (map_bodies(s, _fuse) for s in body.statements))
