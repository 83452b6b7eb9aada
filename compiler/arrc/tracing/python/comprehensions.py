"""Comprehensions over ranges and arrays, which need not be unrolled.

np.array([f(i) for i in range(n)])      ->      a parallel map
sum(f(i) for i in range(n))             ->      a loop
[f(x) for x in xs if p(x)]              ->      a loop that appends
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from arrc.ir.prims import LT
from arrc.ir.types import TRUE, ZERO, Atom, Const
from arrc.tracing.graph import current
from arrc.tracing.python.iteration import Items
from arrc.tracing.python.joins import Join
from arrc.tracing.python.loops import SHORT
from arrc.tracing.values import atoms, operation, traced, wrapped

# Given a list of equal rows, these do what they do to the array of those rows.
STACKING = (np.array, np.asarray, np.stack, np.sum, np.mean, np.max, np.min)


def total(items: Any, keeps: Callable[[Any], Any], element: Callable[[Any], Any]) -> Any:
    """This is itself rewritten and traced."""
    result = 0
    for item in items:
        if keeps(item):
            result = result + element(item)
    return result


def extend(
    out: Any, items: Any, keeps: Callable[[Any], Any], element: Callable[[Any], Any]
) -> None:
    """This is itself rewritten and traced."""
    for item in items:
        if keeps(item):
            out.append(element(item))


def _any(items: Any, keeps: Callable[[Any], Any], element: Callable[[Any], Any]) -> bool:
    for item in items:  # noqa: SIM110
        if keeps(item) and element(item):
            return True
    return False


def _all(items: Any, keeps: Callable[[Any], Any], element: Callable[[Any], Any]) -> bool:
    for item in items:  # noqa: SIM110
        if keeps(item) and not element(item):
            return False
    return True


def _first(items: Any, keeps: Callable[[Any], Any], element: Callable[[Any], Any]) -> Any:
    for item in items:
        if keeps(item):
            return element(item)
    raise StopIteration


# What stops early, as loops that are rewritten and traced
SEARCHES: dict[Any, Any] = {any: _any, all: _all, next: _first}


@operation
def stacked(items: Items, element: Callable[[Any], Any]) -> Any:
    """The array of the elements; None if they are few, or need Python for each."""
    g = current()
    join = Join(g, [element], ())
    short = isinstance(items.count, Const) and items.count.value <= SHORT
    if short or not (join.heap.traced or items.is_traced):
        return None
    if g.assumptions.settle(g.formula(LT, ZERO, items.count)) != TRUE:
        return None
    like: Any = None

    def row(k: Any) -> list[Atom]:
        nonlocal like
        g.last_values[k] = g.plus(items.count, Const(k.type, -1))
        like = traced(element(items.item(k)))
        if join.changes():
            g.fail("this comprehension has a side effect")
        return atoms(like)

    try:
        rows = g.nest((items.count,), row)
    except Exception:
        join.undo()
        return None
    return wrapped(like, rows)
