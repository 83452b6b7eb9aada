"""From Python lambdas to IR.

Calling a function on `Traced` values builds a `graph` of IR statements that belong to no body yet.
`sharing` gives each its place, `floating` lifts invariant array work out of lambdas, and `trace`
strings these steps together. The other modules define the operations.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

# The `graph.Graph` under construction. It is here so that a plain call imports none of the rest.
GRAPH: ContextVar[Any] = ContextVar("graph", default=None)


class Symbolic:
    """The base of the values that exist only while a function is traced."""

    __slots__ = ()

    # The attributes through which it holds other values
    state: tuple[str, ...] = ()


def holds_traced(value: object) -> bool:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple | list | dict):
        return any(map(holds_traced, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Symbolic)


def being_traced(values: object) -> bool:
    """Whether a function is being traced, and any of these values is or holds one of its own."""
    return GRAPH.get() is not None and holds_traced(values)
