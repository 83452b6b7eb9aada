"""Lists that compiled code changes. Each becomes an array, which grows as the list does.

    kept = []                           kept = loop kept = [] for x in xs do
    for x in xs:                ->          if x > 0 then kept ++ [x] else kept
        if x > 0: kept.append(x)

A list stays Python's own until tracing finds that it cannot, and starts again with the list's site
in the plan. `passes/amortise` makes the appends cheap.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.types import TRUE, Atom, as_var
from arrc.stage import trees
from arrc.tracing import arrays, holds_traced
from arrc.tracing.graph import Graph, Retrace, current
from arrc.tracing.registry import FUNCTIONS
from arrc.tracing.scalars import Operand, promoted
from arrc.tracing.source_spans import TracingError
from arrc.tracing.values import (
    Array,
    ListArray,
    Proxy,
    Traced,
    invoke_implementation,
    known,
    operation,
    traced,
)
from arrc.tracing.views import Base, View

EMPTY: Any = type("Empty", (), {})()
_HINT = "Write to an array that is made beforehand, as with `np.zeros`."


class NeedsArray(TracingError):
    """What went wrong would not, if the list from `site` were an array."""

    site: int


def refuse(g: Graph, container: Any, message: str) -> NoReturn:
    if id(container) not in g.lists:
        g.fail(message, _HINT)
    error = NeedsArray(message, g.span, _HINT)
    error.site = g.lists[id(container)][1]
    raise error


def retrace_with_array(g: Graph, error: Exception) -> None:
    if isinstance(error, NeedsArray) and g.plan.lists is not None:
        g.plan.lists.add(error.site)
        raise Retrace


class TracedList(Proxy):
    """`rows` has the structure of an item, with an array for each leaf; or it is `EMPTY`.

    Such an array is weak if the items are Python's numbers.
    """

    state = ("rows",)

    def __init__(self, rows: Any = EMPTY) -> None:
        self.rows = rows

    @staticmethod
    def of(items: list[Any]) -> TracedList:
        result = TracedList()
        if not holds_traced(items) and set(map(type, items)) in ({int}, {float}, {bool}):
            result.rows = _new(traced(np.array(items))._atom, weak=True)
        else:
            result.extend(items)
        return result

    @property
    def length(self) -> Any:
        return 0 if self.rows is EMPTY else trees.leaves(self.rows)[0].shape[0]

    @operation
    def resolved(self) -> Any:
        """What NumPy makes of it."""

        def stacked(rows: Any) -> Any:
            if isinstance(rows, dict):
                current().fail("a list of dicts cannot be an array")
            if isinstance(rows, tuple):
                return np.stack([stacked(column) for column in rows], axis=1)
            return rows.copy()

        if isinstance(self.rows, Traced):
            return ListArray(_new(self.rows._atom), 1, self.rows._weak)
        return traced(np.zeros(0)) if self.rows is EMPTY else stacked(self.rows)

    @operation
    def append(self, item: Any) -> None:
        self._concatenate(trees.map_leaves(_row, _data(item)))

    @operation
    def extend(self, items: Any) -> None:
        if isinstance(items, ListArray) and items.ndim == 1:
            self._concatenate(_new(items._atom, items._numbers))
        elif isinstance(items, Array):
            self._concatenate(trees.map_leaves(_shared, items))
        elif not isinstance(items, TracedList):
            for item in items:
                self.append(item)
        elif items.rows is not EMPTY:
            self._concatenate(trees.map_leaves(_shared, items.rows))

    def _concatenate(self, rows: Any) -> None:
        if self.rows is not EMPTY:
            _check_structure(self.rows, rows)
            rows = trees.rebuild(rows, map(_joined, trees.leaves(self.rows), trees.leaves(rows)))
        self.rows = rows

    @operation
    def pop(self, index: Any = -1) -> Any:
        if known(index) not in (0, -1):
            current().fail("this list is an array in compiled code, so `pop` takes only its ends")
        item, self.rows = self[index], self[:-1].rows if index else self[1:].rows
        return item

    @operation
    def reverse(self) -> None:
        self.rows = self[::-1].rows

    def sort(self, **options: Any) -> None:
        self.rows = invoke_implementation("sort", FUNCTIONS[sorted], self, **options).rows

    def copy(self) -> TracedList:
        return self[:]  # type: ignore[no-any-return]

    @operation
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            if self.rows is EMPTY:
                return TracedList()
            return TracedList(trees.map_leaves(lambda r: _shared(r[key], r._weak), self.rows))

        def part(rows: Traced) -> Traced:
            row = rows[key]
            return _shared(row) if row.ndim else Traced(row._atom, rows._weak)

        return trees.map_leaves(part, self._indexed_by(key))

    @operation
    def __setitem__(self, key: Any, item: Any) -> None:
        def written(rows: Traced, new: Traced) -> Traced:
            if rows.ndim > 1 or new.ndim:
                current().fail("compiled code cannot replace an array in a list", _HINT)
            old, value, weak = _promoted(rows, new)
            if (old.scalar, weak) != (rows._value.scalar, rows._weak):
                rows = _new(old, weak)
            rows[key] = Traced(value)
            return rows

        rows, item = self._indexed_by(key), _data(item)
        _check_structure(rows, item)
        changed = list(map(written, trees.leaves(rows), trees.leaves(item)))
        if any(new is not old for new, old in zip(changed, trees.leaves(rows))):
            self.rows = trees.rebuild(rows, changed)

    def _indexed_by(self, key: Any) -> Any:
        if isinstance(key, tuple | slice) or traced(key).ndim:
            current().fail("this list's index must be an integer")
        if self.rows is EMPTY:
            current().throw(IndexError("the list is empty"))
        return self.rows

    def __iadd__(self, items: Any) -> TracedList:
        self.extend(items)
        return self

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, list | TracedList):
            return np.add(self.resolved(), other)
        return self.copy().__iadd__(other)

    def __radd__(self, other: Any) -> Any:
        return TracedList.of(other) + self if isinstance(other, list) else NotImplemented

    @operation
    def __mul__(self, other: Any) -> Any:
        if not np.ndim(other):
            current().fail("this list is an array in compiled code, so repeat it with `np.tile`")
        return np.multiply(self.resolved(), other)

    __rmul__ = __mul__

    def __len__(self) -> int:
        return int(known(self.length))

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    @operation
    def __contains__(self, item: Any) -> Any:
        return self.rows is not EMPTY and self.resolved().__contains__(item)

    @operation
    def __eq__(self, other: object) -> NoReturn:
        current().fail("this list is an array in compiled code, so compare `np.array` of it")

    @operation
    def __getattr__(self, name: str) -> NoReturn:
        if not hasattr(list, name) or name.startswith("_"):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        current().fail(f"this list is an array in compiled code, so it has no `.{name}`", _HINT)


def _data(item: Any) -> Any:
    def leaf(value: Any) -> Any:
        if not isinstance(value, Array | np.ndarray | np.generic | int | float | complex):
            current().fail(
                f"a list that compiled code changes cannot hold a {type(value).__name__}",
                "Its items may be numbers, arrays or tuples of those.",
            )
        return traced(value)

    if isinstance(item, tuple):
        parts = map(_data, item)
        return type(item)(*parts) if hasattr(item, "_fields") else tuple(parts)
    return leaf(item)


def _check_structure(a: Any, b: Any) -> None:
    if (type(a) is not type(b) and isinstance(a, tuple)) or trees.outline(a) != trees.outline(b):
        current().fail("the items of a list that compiled code changes must be alike", _HINT)


def _new(atom: Atom, weak: bool = False, *sources: Traced) -> Traced:
    """A list holds the arrays themselves, so after a write to a source these rows are lost."""
    g = current()
    base = Base(atom, g.scope, g.span)
    for view in (source._view for source in sources if source._view and len(atom.shape) > 1):
        for other in (view.base, *view.base.live_aliases()):
            base.alias(other, None)
    return Traced(View.of(base), weak)


def _shared(array: Traced, weak: bool | None = None) -> Traced:
    assert array._view
    if weak is None and not array._weak and len(array._view.extent) > 1:
        return Traced(array._view.perhaps_copied(current(), array._atom))
    return _new(array._atom, array._weak if weak is None else weak, array)


def _row(item: Traced) -> Traced:
    if item._view and not item.ndim:
        current().fail("a list that compiled code changes cannot hold an array without axes")
    return _new(current().emit(ir.Literal((item._atom,))), item._weak, item)


def _promoted(a: Traced, b: Traced) -> tuple[Atom, Atom, bool]:
    """Python's numbers give way to 64-bit ones, as they do in `np.array`."""
    g, sides = current(), [Operand(x._atom, x._weak) for x in (a, b)]
    common = promoted(sides)
    if any(
        atom.scalar is not common and (not weak or common.bits < 64 or atom.scalar.bits < 64)
        for atom, weak in sides
    ):
        g.fail(f"a list that compiled code changes cannot hold both {a.dtype} and {b.dtype}")
    first, second = (arrays.converted(g, side, common) for side in sides)
    return first, second, a._weak and b._weak


def _joined(a: Traced, b: Traced) -> Traced:
    g = current()
    if a.ndim != b.ndim or g.all(map(g.equal, a._shape[1:], b._shape[1:])) != TRUE:
        g.fail("the arrays in a list that compiled code changes must have one shape", _HINT)
    first, second, weak = _promoted(a, b)
    second = arrays.with_shape(g, second, (second.shape[0], *first.shape[1:]))
    length = g.plus(first.shape[0], second.shape[0])
    return _new(g.emit(ir.Concat((as_var(first), as_var(second)), length)), weak, a, b)
