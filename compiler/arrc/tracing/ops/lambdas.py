"""Calls of the functions that users give to `ops`."""

from __future__ import annotations

import inspect
from typing import Any

from arrc.tracing import holds_traced
from arrc.tracing.graph import current
from arrc.tracing.python.hooks import callee
from arrc.tracing.values import label


def parameter_names(function: Any) -> list[str]:
    """The names of the parameters that a call has to give, if the function tells."""
    try:
        params = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in params if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]


def invoke(function: Any, *args: Any) -> Any:
    """Calls a user's lambda. One with several parameters gets a single tuple's parts."""
    g = current()
    if not callable(function):
        g.fail(
            f"a function is needed here, not a {type(function).__name__}",
            "Check the order of the arguments: it is Accelerate's.",
        )
    names = parameter_names(function)
    if len(args) == 1 and isinstance(args[0], tuple) and len(names) > 1:
        args = args[0]
    if len(names) > len(args) or _takes_fewer(function, len(args)):
        g.fail(f"the function takes {len(names)} argument(s), but is given {len(args)}")
    for arg, name in zip(args, names):
        label(arg, name)
    scope, from_end = g.scope, g.scope.from_end
    scope.from_end = from_end and not scope.level
    try:
        result = callee(function)(*args)
    finally:
        scope.from_end = from_end
    if result is None:
        g.fail("the function returns nothing", "Is a `return` missing?")
    return tuple(result) if isinstance(result, list) and holds_traced(result) else result


def _takes_fewer(function: Any, count: int) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and code.co_argcount < count and not code.co_flags & inspect.CO_VARARGS
