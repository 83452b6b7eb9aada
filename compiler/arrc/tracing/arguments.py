"""A call from Python as flat data: its arguments in, and its results and writes out.

    f(sim, (2.0, "fast"))       ->      leaves [sim.u, sim.t, 2.0], and a hashable outline

The function runs on copies of the containers and objects, which hold traced values. What it has
written to an array, or assigned to an item or an attribute, is one more result of the compiled
code, and is then put into the caller's own.
"""

from __future__ import annotations

import copy
import enum
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from arrc.stage import trees
from arrc.tracing.draws import GENERATORS
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import new_array
from arrc.tracing.ops.stencils import Boundary
from arrc.tracing.python.heap import UNBOUND, entries_of, is_record, put, unchanged, with_entries
from arrc.tracing.python.lists import EMPTY, TracedList
from arrc.tracing.python.optional import Optional
from arrc.tracing.values import Array, ListArray, Traced, traced
from arrc.values.describe import describe, looks_like_data

_STATIC = (str, bool, slice, range, enum.Enum, np.dtype, Boundary, type(None), type(...), type(np))
_NUMBERS = (int, float, complex, np.number, np.bool_)

# Gives a value of the caller's from the compiled code's results and the call's arguments.
Build: TypeAlias = Callable[[Sequence[Any], "Arguments"], Any]


@dataclass(frozen=True, eq=False, slots=True)
class Static:
    """An argument that the function gets as it is. Each value of it has code of its own."""

    value: Any

    def _key(self) -> Any:
        f = self.value
        if type(f) is FunctionType and not (f.__closure__ or f.__defaults__ or f.__kwdefaults__):
            return id(f.__code__), id(f.__globals__)  # as a lambda that is made anew for each call
        try:
            hash(self.value)
        except TypeError:
            plain = isinstance(self.value, list | dict | set | slice)
            return repr(self.value) if plain else id(self.value)
        return (
            type(self.value),
            self.value,
            isinstance(self.value, tuple | float) and repr(self.value),
        )

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key() == other._key()


def _is_array_like(value: Any) -> bool:
    """A list is taken for an array, unless its items could not be an array's."""
    if not isinstance(value, list):
        return not isinstance(value, tuple | dict) and looks_like_data(value)
    if all(isinstance(item, np.ndarray) for item in value):
        return len({(item.shape, item.dtype) for item in value}) == 1
    rows = (item.values() for item in value if isinstance(item, dict))
    return not any(isinstance(x, np.ndarray) for row in rows for x in row) and _is_data(value)


def _holds_arrays(value: Any) -> bool:
    """Whether a list has, at any depth, something other than numbers."""
    return any(
        _holds_arrays(item) if isinstance(item, list) else not isinstance(item, _NUMBERS)
        for item in value
    )


class Arguments:
    """`leaves` are the data, which `names` describe, and `outline` is all the rest.

    `containers` are the lists, dicts and objects that the function could change. The `lists` are
    not taken for arrays. With `trees`, a list is a container unless it has only numbers.
    """

    def __init__(
        self,
        named: dict[str, Any],
        static: Sequence[str] = (),
        trees: bool = False,
        lists: Collection[str] = (),
    ) -> None:
        self.named, self._trees, self._lists = named, trees, lists
        self.leaves: list[Any] = []
        self.names: list[str] = []
        self.containers: list[Any] = []
        self.statics: list[Any] = []
        self.outline = tuple(
            self._static(value) if name in static else self._flatten(value, name, True)
            for name, value in named.items()
        )

    def _static(self, value: Any) -> Static:
        self.statics.append(value)
        return Static(value)

    def _flatten(self, value: Any, name: str, strict: bool) -> Any:
        """Outside an object, what is neither data nor `_STATIC` is an error."""
        if isinstance(value, _STATIC) or (type(value) is int and not -(2**63) <= value < 2**63):
            return self._static(value)
        if isinstance(value, GENERATORS):  # one routine serves all
            self.statics.append(value)
            return Static((type(value), [each is value for each in self.statics].index(True)))
        if self._trees and isinstance(value, list) and _holds_arrays(value):
            return self._container(value, dict(enumerate(value)), name, strict)
        array_like = isinstance(value, _NUMBERS) or _is_array_like(value)
        array_like |= strict and isinstance(value, list) and not value
        array_like &= not (isinstance(value, list) and name in self._lists)
        if isinstance(value, np.matrix):
            raise TypeError(f"`{name}` is an `np.matrix`; pass `np.asarray` of it, and use `@`")
        if not array_like and (entries := entries_of(value)) is not None:
            return self._container(value, entries, name, strict)
        if callable(value) and not array_like:
            return self._static(value)
        if not (strict or _is_data(value)):
            return self._static(value)
        self.leaves.append(value)
        self.names.append(name)
        if type(value) is np.ndarray:
            return "array", value.flags.c_contiguous
        if isinstance(value, list):
            return "list", (*_nesting(value), name)
        return "weak" if type(value) in (int, float, complex) else "data", True

    def _container(self, value: Any, entries: dict[Any, Any], name: str, strict: bool) -> Any:
        if not isinstance(value, tuple):
            for k, seen in enumerate(self.containers):
                if seen is value:
                    return k
            self.containers.append(value)
        record = is_record(value)
        self.statics += [type(value)] * record
        parts = (
            (
                key,
                self._flatten(
                    part, f"{name}.{key}" if record else f"{name}[{key!r}]", strict and not record
                ),
            )
            for key, part in entries.items()
        )
        return type(value), tuple(parts)


def _nesting(value: Any) -> tuple[int, bool]:
    """How deep the lists go, and whether Python's own numbers are in them."""
    depth = 0
    while isinstance(value, list):
        value, depth = value[0] if value else None, depth + 1
    return depth, type(value) in (int, float, bool)


def _is_data(value: Any) -> bool:
    try:
        describe(value, "")
    except (TypeError, ValueError):
        return False
    return True


def assign(arguments: Arguments, assignments: Sequence[tuple[int, Any, Any]]) -> None:
    for k, key, value in assignments:
        put(arguments.containers[k], key, value)


class TracedCall:
    """One tracing of a call. Its `writes` and `assignments` are what `finish` has found."""

    def __init__(self, arguments: Arguments, data: Sequence[Any]) -> None:
        self.results: list[Array] = []
        self.writes: list[tuple[int, Build]] = []
        self.assignments: list[tuple[int, Any, Build]] = []
        self.is_flat = all(
            isinstance(o, tuple) and isinstance(o[0], str) for o in arguments.outline
        )
        self.returns_one = False
        self._names, self.statics = arguments.names, arguments.statics
        self._arrays: dict[int, Any] = {}
        self._written: set[int] = set()
        self._copies: list[Any] = []
        supply = iter(enumerate(data))
        values = arguments.named.values()
        self.args = [self._copy(*pair, supply) for pair in zip(values, arguments.outline)]
        self._before = list(map(entries_of, self._copies))

    def _copy(self, value: Any, outline: Any, supply: Iterator[tuple[int, Any]]) -> Any:
        if isinstance(outline, Static | int):
            return value if isinstance(outline, Static) else self._copies[outline]
        if isinstance(outline[0], str):
            leaf = self._leaf(outline[0], bool(outline[1]), supply)
            if isinstance(leaf, dict):
                current().memo.setdefault("tables", {})[id(leaf)] = leaf
            listed = outline[0] == "list" and isinstance(leaf, Traced)
            return ListArray(leaf, *outline[1]) if listed else leaf
        entries = entries_of(value) or {}
        if isinstance(value, tuple):
            return with_entries(
                value, {k: self._copy(entries[k], o, supply) for k, o in outline[1]}
            )
        self._copies.append(result := copy.copy(value))
        for key, part in outline[1]:
            put(result, key, self._copy(entries[key], part, supply))
        return result

    def _leaf(self, kind: str, row_major: bool, supply: Iterator[tuple[int, Any]]) -> Any:
        def part(value: Traced) -> Traced:
            if kind != "array" and not value.ndim:
                return Traced(value._atom, weak=kind == "weak")
            array = new_array(value._atom, row_major)
            assert array._view
            array._view.base.site = "argument", k
            return array

        k, first = next(supply)
        result = trees.map_leaves(part, first)
        views = [leaf._view for leaf in trees.leaves(result)]
        self._arrays[k] = result, views
        return result

    def finish(self, result: Any) -> Build:
        """Notes all that the function has done, and returns how to build its result."""
        g = current()
        for k, (value, views) in self._arrays.items():
            if any(view and view.base in g.versions for view in views):
                if not isinstance(value, Array):
                    g.fail(
                        f"the columns of `{self._names[k]}` cannot be written to", "Pass arrays."
                    )
                self.writes.append((k, self._build(trees.rebuild(value, map(Traced, views)))))
                self._written.add(k)
        for k, (container, before) in enumerate(zip(self._copies, self._before)):
            after = entries_of(container)
            assert after is not None and before is not None
            if not before.keys() <= after.keys() or (
                isinstance(container, list) and len(after) != len(before)
            ):
                g.fail(
                    f"the function resizes a {type(container).__name__} in its arguments",
                    "Return the new items instead.",
                )
            for key, value in after.items():
                if not unchanged(before.get(key, UNBOUND), value):
                    self.assignments.append((k, key, self._build(value, stored=True)))
        build = self._build(result)
        self.returns_one = isinstance(result, Array) and len(self.results) == 1
        return build

    def _build(self, value: Any, stored: bool = False) -> Build:
        """What is `stored` in an argument keeps its identity, and its type if that is Python's."""
        for k, container in enumerate(self._copies):
            if value is container:
                return lambda _, arguments: arguments.containers[k]
        if isinstance(value, (Array, np.ndarray, *_NUMBERS)):
            return self._data(traced(value), stored)
        if isinstance(value, Optional):
            present, inner = self._build(value.present), self._build(value.value, stored)
            return lambda *given: inner(*given) if present(*given) else None
        if isinstance(value, TracedList):
            return self._list(value.rows)
        if isinstance(value, str) and "<traced " in value:
            current().fail(
                "a compiled function cannot return text that shows a traced value",
                "Return the value, and format it outside.",
            )
        if (entries := entries_of(value)) is None:
            if callable(value) or isinstance(value, Iterator):
                current().fail(f"a compiled function cannot return a {type(value).__name__}")
            return lambda *_: value
        parts = {key: self._build(part, stored) for key, part in entries.items()}
        return lambda *given: with_entries(value, {k: part(*given) for k, part in parts.items()})

    def _list(self, rows: Any) -> Build:
        if rows is EMPTY:
            return lambda *_: []
        if isinstance(rows, tuple):
            columns = list(map(self._list, rows))
            return lambda *given: [
                with_entries(rows, dict(enumerate(item)))
                for item in zip(*(column(*given) for column in columns))
            ]
        array, weak = self._data(rows.copy(), False), rows.real._weak
        return lambda *given: array(*given).tolist() if weak else list(array(*given))

    def _data(self, value: Any, stored: bool) -> Build:
        first, view = len(self.results), value.real._view
        for k, (given, views) in self._arrays.items():
            same = (
                isinstance(given, Array)
                and view
                and views[0]
                and view.same_as(views[0])
                and given.dtype == value.dtype
            )
            if same and (stored or k in self._written):
                return lambda _, arguments: arguments.leaves[k]
        self.results.append(value)
        if stored and value.real._weak:
            return lambda results, _: results[first].item()
        return lambda results, _: results[first]
