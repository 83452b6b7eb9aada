"""Data dependence: which values change with an index."""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.traverse import free_vars, walk
from arrc.ir.types import Var


def dependents(body: ir.Body, sources: set[Var]) -> set[Var]:
    """`sources`, and the variables at any depth of the body that are computed from them."""
    reached = set(sources)
    for statement in walk(body):
        if not reached.isdisjoint(free_vars(statement)):
            reached.update(statement.results)
            if isinstance(statement.op, ir.Loop):
                reached.update(statement.op.state)
    return reached
