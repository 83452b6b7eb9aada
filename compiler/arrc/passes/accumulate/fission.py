"""Loop fission: the matrix products inside a kernel become kernels of their own, to be tiled.

    parallel (i < n)                       hs = parallel (i < n) map (product of w and xs[i])
      h = product of w and xs[i]    ->     zs = parallel (i < n) map f hs[i]
      map h, f h

This takes memory for what passes between the parts. So it is done only to a kernel that stores rows
for its accumulators anyway; `fuse` then joins the parts that are better together.
"""

from __future__ import annotations

from itertools import groupby

from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import is_effect
from arrc.ir.analysis.views import is_view
from arrc.ir.builder import Builder, binds
from arrc.ir.traverse import free_vars, parallel_statement, renamed, walk
from arrc.ir.types import Array, Atom, Var
from arrc.passes.expand import needed_for
from arrc.passes.remarks import remark


def _is_product(statement: ir.Statement) -> bool:
    op = statement.op
    if not (isinstance(op, ir.Parallel) and any(result.is_array for result in statement.results)):
        return False
    return any(isinstance(inner.op, ir.Parallel) for inner in walk(op.body))


def _is_repeated(statement: ir.Statement) -> bool:
    """Whether each part runs it again, which for an assertion is what makes that part safe."""
    op = statement.op
    if isinstance(op, ir.Apply):
        return not any(arg.scalar.is_float for arg in op.args)
    return is_view(statement) or isinstance(op, (ir.Index, ir.Assert))


def split(builder: Builder, statement: ir.Statement) -> bool:
    """Emits the parts, unless there is nothing to gain or an irregular array passes between two."""
    op = statement.op
    if not isinstance(op, ir.Parallel) or op.sequential or any(o.into for o in op.outputs):
        return False
    statements, local = op.body.statements, binds(op.body)
    groups = [list(group) for _, group in groupby(statements, lambda s: _is_product(s) and s)]
    if len(groups) < 2:
        return False
    parts, prefix = list[ir.Statement](), list[ir.Statement]()
    arrays: dict[Atom, Var] = {}
    checked: dict[Var, list[ir.Statement]] = {}
    for k, group in enumerate(groups):
        rest = tuple(s for later in groups[k + 1 :] for s in later)
        used = {*free_vars(ir.Body((), rest, op.body.results))}
        used.update(var for s in group if _is_repeated(s) for var in free_vars(s))
        kept = [r for s in group if not _is_repeated(s) for r in s.results if r in used]
        if any(size in local for var in kept for size in var.shape):
            return False
        arrays |= {var: Var(Array(var.scalar, op.space + var.shape), var.name) for var in kept}
        body = needed_for(op.body.params, prefix + group, kept)
        # A part that reads another's results can rely on that one's assertions.
        passed = {s for array in free_vars(body) for s in checked.get(array, ())}
        checked |= {arrays[var]: [s for s in body.statements if is_effect(s.op)] for var in kept}
        body = renamed(
            needed_for(body.params, [s for s in body.statements if s not in passed], kept)
        )
        if kept:
            part = ir.Parallel(op.space, body, (ir.Map(),) * len(kept))
            parts.append(ir.Statement(tuple(arrays[var] for var in kept), part, statement.span))
        for s in group:
            reads = (
                ir.Statement((r,), ir.Index(arrays[r], op.body.params))
                for r in s.results
                if r in arrays
            )
            prefix += [s] if _is_repeated(s) else reads
    remark("loop fission", statement.span)
    builder.statements += parts
    channels = list(op.channels(statement.results))
    done = [c for c in channels if isinstance(c.output, ir.Map) and c.values[0] in arrays]
    if rest_of := [channel for channel in channels if channel not in done]:
        builder.statements.append(parallel_statement(statement, prefix, rest_of))
    for channel in done:
        builder.add(channel.results, ir.Same(arrays[channel.values[0]]))
    return True
