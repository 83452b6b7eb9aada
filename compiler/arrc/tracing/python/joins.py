"""Where two paths of control meet: SSA's phi nodes, for Python's variables and NumPy's arrays.

    if p: x = a                     x = if p then a else b
    else: x = b             ->      (and a write to `x` may now be one to `a` or to `b`)

The two edges are the ends of two branches, or the entry to a loop and the end of its body.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np

from arrc.ir.types import FALSE, ZERO, Atom, Const, Scalar, Var
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import Graph, owner_of
from arrc.tracing.python.heap import (
    UNBOUND,
    Heap,
    Slot,
    entries_of,
    unchanged,
    variables_of,
    with_entries,
)
from arrc.tracing.python.jumps import RESULT
from arrc.tracing.python.lists import EMPTY, TracedList, refuse
from arrc.tracing.python.optional import Optional
from arrc.tracing.scalars import Operand, promoted
from arrc.tracing.source_spans import TracingError
from arrc.tracing.values import Array, Complex, EitherInteger, Traced, operand, traced
from arrc.tracing.views import Base, View

_DATA = (Array, bool, int, float, complex, np.number, np.bool_, np.ndarray)


class Mismatch(TracingError):
    """A variable has one type on one path, and another on the other."""


@dataclass(eq=False, slots=True)
class Phi:
    """A scalar or an array that differs between the edges, with the type that serves both.

    One that `grows` has a list's items, and no rows on an edge where it has no value.
    """

    name: str
    edges: list[Any]
    type: Scalar | None = None
    weak: bool = False
    rank: int = 0
    is_array: bool = False
    contiguous: bool = True
    grows: bool = False
    value: Any = None

    def widen(self, g: Graph) -> bool:
        """Whether the type had to change to admit the edges' values."""
        before = self.type, self.weak, self.contiguous
        for edge in self.edges:
            if edge is UNBOUND:
                continue
            new = traced(edge)
            type = Scalar.of(new.dtype)
            if self.type is None:
                self.type, self.weak, self.rank = type, new._weak, new.ndim
                self.is_array = new._view is not None
            sides = [Operand(Const(self.type, 0), self.weak), Operand(Const(type, 0), new._weak)]
            common = promoted(sides)
            if new.ndim != self.rank or any(not w and a.scalar is not common for a, w in sides):
                mismatch(g, self.name, *(["[]" * self.rank + str(self.type.dtype), _kind(new)]))
            self.type, self.weak = common, self.weak and new._weak
            self.contiguous &= new._view is None or new._view.is_contiguous
        return before != (self.type, self.weak, self.contiguous)

    def atom(self, g: Graph, edge: int, shape: Sequence[Atom] = ()) -> Atom:
        """The value on an edge. If there is none, zeros of that `shape` take its place."""
        assert self.type
        if self.edges[edge] is UNBOUND:
            zero = Const(self.type, 0)
            return g.nest(tuple(shape), lambda *_: [zero])[0]
        return arrays.converted(g, operand(self.edges[edge]), self.type)

    def shape(self, g: Graph, edge: int) -> tuple[Atom, ...]:
        """Where it has no value, it has the other edge's sizes, if those are known here."""
        if self.edges[edge] is not UNBOUND:
            return tuple(map(g.assumptions.representative, traced(self.edges[edge])._shape))
        sizes = tuple(n if g.assumptions.example(n) else ZERO for n in self.shape(g, 1 - edge))
        return (ZERO, *sizes[1:]) if self.grows else sizes

    def view(self, edge: int) -> View | None:
        return None if self.edges[edge] is UNBOUND else traced(self.edges[edge])._view

    def bind(self, g: Graph, atom: Atom) -> None:
        if isinstance(atom, Var) and self.name.isidentifier() and self.name[0] != "_":
            atom.name = self.name
        base = Base(atom, g.scope, (g.span, self.name), self.contiguous)
        self.value = Traced(View.of(base) if self.is_array else atom, self.weak)


def _kind(value: Any) -> str:
    value = value.edges[0] if isinstance(value, Phi) else value
    if isinstance(value, Array | np.ndarray | np.generic):
        return "[]" * value.ndim + str(value.dtype)
    if value is None or isinstance(value, str):
        return repr(value)
    if _type_of(value) is TracedList:
        return "a growing list"
    return f"a {_type_of(value).__name__}" + (f" of {len(p)}" if (p := _parts_of(value)) else "")


def _shown(name: str) -> str:
    return "the result" if name == RESULT else f"`{name}`" if name else "this"


def mismatch(g: Graph, name: str, first: str, second: str) -> NoReturn:
    hint = "Give it one type and one number of dimensions, for instance with `.astype(...)`."
    raise Mismatch(
        f"{_shown(name)} is {first} on one path and {second} on another,"
        " and data decides which is taken",
        g.span,
        "Use numbers in place of the strings." if "'" in first + second else hint,
    )


def _same_array(a: Any, b: Any) -> bool:
    views = [value._view for value in (a, b) if isinstance(value, Traced) and value._view]
    return len(views) == 2 and views[0].same_as(views[1])


def _complex_parts(g: Graph, name: str, value: Any) -> Sequence[Any]:
    if value is UNBOUND or isinstance(value, Complex):
        return trees.children(value) or (value, value)
    if not isinstance(value, Phi | Array) and np.iscomplexobj(value):
        return value.real, value.imag
    if not (value.weak if isinstance(value, Phi) else traced(value)._weak):
        mismatch(g, name, "real", "complex")
    return value, 0.0


@dataclass(eq=False, slots=True)
class Merged:
    """A structure whose `parts` differ between the edges. `make` builds it from their values.

    If it is a copy of some containers or objects, those are its `sources`.
    """

    kind: type
    parts: dict[Any, Any]
    make: Callable[[dict[Any, Any]], Any]
    sources: Sequence[Any] = ()


def _type_of(value: Any) -> type:
    return value.kind if isinstance(value, Merged) else type(value)


def _parts_of(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, TracedList):
        return {"rows": value.rows}
    return value.parts if isinstance(value, Merged) else entries_of(value)


def _copy_with(like: Any, parts: dict[Any, Any]) -> Any:
    return TracedList(**parts) if isinstance(like, TracedList) else with_entries(like, parts)


def _as_optional(value: Any) -> dict[str, Any]:
    if isinstance(value, Merged) and value.kind is Optional:
        return value.parts
    if isinstance(value, Optional):
        return {"value": value.value, "present": value.present}
    missing = value is None or value is UNBOUND
    return {"value": UNBOUND if missing else value, "present": not missing}


def _as_either(value: Any) -> dict[str, Any] | None:
    """The parts of an `EitherInteger`, if the value is an integer."""
    if _type_of(value) is EitherInteger:
        own = isinstance(value, Merged)
        return value.parts if own else {"value": Traced(value._atom), "python": value._python}
    first = value.edges[0] if isinstance(value, Phi) else value
    if first is UNBOUND:
        return {"value": value, "python": False}
    if not isinstance(first, Traced | int | np.integer) or np.ndim(first):
        return None
    first = traced(first)
    return {"value": value, "python": first._weak} if first.dtype.kind in "iu" else None


def _is_narrow(value: Any) -> bool:
    value = value.edges[0] if isinstance(value, Phi) else value
    return isinstance(value, Traced | np.integer) and value.dtype != np.int64


def phis_in(tree: Any) -> Iterator[Phi]:
    if isinstance(tree, Phi):
        yield tree
    elif isinstance(tree, Merged | Complex):
        for part in tree.parts.values() if isinstance(tree, Merged) else tree.parts():
            yield from phis_in(part)


def check_copies(g: Graph) -> None:
    """A write to a merged object would miss the one that it copies, and the other way round."""
    for value, before, name, span in g.memo.get("copies", ()):
        now = _parts_of(value) or {}
        if now.keys() != before.keys() or not all(unchanged(before[k], now[k]) for k in now):
            raise TracingError(
                f"data decides which {type(value).__name__} {_shown(name)} is, and one is changed",
                span,
                "Change it inside the branch, or make a new one.",
            )


Pair: TypeAlias = tuple[Phi, "Phi | Base"]


class Join:
    """The state that passes through a branch or a loop, whose parts are these `functions`.

    `values` has the slots that change, `written` the bases, with whether their contents stay known,
    and `overlaps` the arrays that may share memory, with whether they are then the same array.
    """

    is_loop = can_peel = False

    def __init__(self, g: Graph, functions: Sequence[Any], dead: Sequence[str]) -> None:
        self.g, self.versions = g, g.versions
        self.heap = Heap(functions, lambda array: id(owner_of(array)) in g.sites)
        self.dead = {s for f in functions for name, s in variables_of(f).items() if name in dead}
        self.values: dict[Slot, Any] = {}
        self.written: dict[Base, bool] = {}
        self.overlaps: dict[Pair, bool] = {}
        self._changed: set[int] = set()  # the addresses of containers

    def undo(self) -> None:
        self.heap.restore()
        self.g.versions = self.versions

    def changes(self) -> dict[Slot, Any]:
        """What the code has assigned to live variables."""
        for array, _ in self.heap.overwritten():
            self.g.make_writable(array)
        for container, _ in self.heap.resized():
            what = type(container).__name__
            refuse(self.g, container, f"data decides whether or how often this changes a {what}")
        found = {slot: new for slot, new in self.heap.assigned().items() if slot not in self.dead}
        self._changed |= {id(slot.owner) for slot in found}
        for slot, new in found.items():
            old = self.heap.slots[slot]
            if old is not UNBOUND and not self._changed.isdisjoint((id(new), id(old))):
                self._refuse_choice(slot.name)
        return found

    def _refuse_choice(self, name: str) -> NoReturn:
        self.g.fail(f"{_shown(name)} names one container or another, and writes to it")

    def joined(self, name: str, first: Any, second: Any) -> Any:
        """The structure that both values have, with a `Phi` wherever they differ.

        In a loop, `first` is the result of the previous attempt, whose phis get a new second edge.
        """
        if unchanged(first, second) or _same_array(first, second):
            return first
        g, pair = self.g, (first, second)
        kinds = set(map(_type_of, pair))

        def merged(kind: type, make: Any, a: Any, b: Any, sources: Sequence[Any] = ()) -> Merged:
            return Merged(kind, {k: self.joined(name, a[k], b[k]) for k in a}, make, sources)

        if any(v is EMPTY for v in pair):
            rows = self.joined(name, *(UNBOUND if v is EMPTY else v for v in pair))
            for phi in phis_in(rows):
                phi.grows = True
            return EMPTY if rows is UNBOUND else rows
        # Peeling does better for a variable that is None only before a loop.
        chosen = type(None) in kinds and not (self.can_peel or any(v is UNBOUND for v in pair))
        if chosen or Optional in kinds:
            sides = _as_optional(first), _as_optional(second)
            return merged(Optional, lambda parts: Optional(**parts), *sides)
        if EitherInteger in kinds or any(map(_is_narrow, pair)):
            a, b = map(_as_either, pair)
            if a and b and (a["python"] is not False or b["python"] is not False):
                value = self._phi(name, a["value"], b["value"])
                parts = {"value": value, "python": self.joined(name, a["python"], b["python"])}
                return Merged(EitherInteger, parts, lambda parts: EitherInteger(**parts))
        if all(v is UNBOUND or isinstance(v, (Phi, *_DATA)) for v in pair):
            if any(
                isinstance(v, Complex) or (not isinstance(v, Array | Phi) and np.iscomplexobj(v))
                for v in pair
            ):
                halves = zip(*(_complex_parts(g, name, v) for v in pair))
                return Complex(*(self.joined(name, *half) for half in halves))
            return self._phi(name, first, second)
        like = first if second is UNBOUND else second
        keys = _parts_of(like)
        if any(v is UNBOUND for v in pair) and (keys is None or self.heap.reaches(like)):
            return like
        if keys is not None and kinds <= {type(like), type(UNBOUND)}:
            a, b = (dict.fromkeys(keys, v) if v is UNBOUND else _parts_of(v) for v in pair)
            if a is not None and b is not None and a.keys() == b.keys():
                edges = pair[self.is_loop :]  # the first matters only if the loop does not run
                mutable = (v for v in edges if v is not UNBOUND and not isinstance(v, tuple))
                sources = list(filter(self.heap.reaches, mutable))
                if not self._changed.isdisjoint(map(id, sources)):
                    self._refuse_choice(name)
                make = partial(_copy_with, like)
                return merged(type(like), make, a, b, sources)
        return mismatch(g, name, *map(_kind, pair))

    def _phi(self, name: str, first: Any, second: Any) -> Phi:
        phi = first if isinstance(first, Phi) else Phi(name, [first, second])
        phi.edges[1] = second
        return phi

    def _built(self, name: str, tree: Any) -> Any:
        if isinstance(tree, Phi):
            return tree.value
        if isinstance(tree, Complex) and any(phis_in(tree)):
            return Complex(*(traced(self._built(name, part)) for part in tree.parts()))
        if not isinstance(tree, Merged):
            return tree
        result = tree.make({key: self._built(name, part) for key, part in tree.parts.items()})
        for each in [result, *tree.sources] if tree.sources else ():
            self.g.memo.setdefault("copies", []).append((each, _parts_of(each), name, self.g.span))
        return result

    def phis(self) -> list[Phi]:
        return [phi for tree in self.values.values() for phi in phis_in(tree)]

    def note_writes(self, start: dict[Base, Atom | None], end: dict[Base, Atom | None]) -> None:
        """The bases from outside the current scope that have a new version."""
        for base, value in end.items():
            if value is not start.get(base, base.initial) and self.is_outer(base):
                self.written[base] = self.written.get(base, True) and value is not None

    def note_unknown(self, *edges: dict[Base, Atom | None]) -> None:
        for base in self.written:
            self.written[base] &= all(edge.get(base, base.initial) is not None for edge in edges)

    def is_outer(self, base: Base) -> bool:
        return base.scope.is_open and base.scope is not self.g.scope

    def overlap(self, pair: Pair, edge: int) -> Atom | None:
        """The condition under which two arrays are one on an edge; None if they partly overlap."""
        view = pair[0].view(edge)
        other = pair[1].view(edge) if isinstance(pair[1], Phi) else View.of(pair[1])
        if view is None or other is None:
            return FALSE
        same = view.identity_with(other.base)
        return same if same == FALSE or other.is_whole else None

    def note_overlaps(self, edge: int) -> None:
        for pair in self._candidates(edge):
            if (same := self.overlap(pair, edge)) != FALSE:
                self.overlaps[pair] = self.overlaps.get(pair, True) and same is not None

    def _candidates(self, edge: int) -> Iterator[Pair]:
        phis = [phi for phi in self.phis() if phi.is_array]
        yield from itertools.combinations(phis, 2)
        for phi in phis:
            if view := phi.view(edge):
                yield from ((phi, b) for b in (view.base, *view.base.aliases) if self.is_outer(b))

    def tracked(self) -> list[Pair]:
        """The pairs of which the code keeps track. Most functions never ask."""
        return [pair for pair, exact in self.overlaps.items() if exact and self.g.plan.exact]

    def conditions(self, edge: int) -> list[Atom]:
        return [self.overlap(pair, edge) or FALSE for pair in self.tracked()]

    def bases(self) -> list[Base]:
        return [base for base, is_known in self.written.items() if is_known]

    def bind(self, atoms: Sequence[Atom]) -> None:
        """Takes new values for the phis, the bases and the conditions, and assigns them."""
        g, supply = self.g, iter(atoms)
        for phi in self.phis():
            phi.bind(g, next(supply))
        g.versions = self.versions | dict.fromkeys(self.written) | dict(zip(self.bases(), supply))
        conditions = dict(zip(self.tracked(), supply))
        for pair in self.overlaps:
            first, second = (p.value._view.base if isinstance(p, Phi) else p for p in pair)
            first.alias(second, conditions.get(pair))
        for slot, tree in self.values.items():
            slot.set(self._built(slot.name, tree))
