"""From Python lambdas to IR.

Calling a function on `Traced` values builds a `graph` of IR statements that belong to no block yet.
`sharing` gives each its place, `floating` lifts invariant array work out of lambdas, and `trace`
strings these steps together. The other modules define the operations.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from arrc.tracing.graph import Graph

GRAPH: ContextVar[Graph | None] = ContextVar("graph", default=None)


def being_traced(values: Iterable[object]) -> bool:
    """Whether a function is being traced, and any of these values is or holds one of its own."""
    if GRAPH.get() is None:
        return False
    from arrc.tracing.values import holds_traced

    return holds_traced(tuple(values))
