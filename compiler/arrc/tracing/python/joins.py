"""Where two paths of control meet: SSA's phi nodes, for Python's variables and NumPy's arrays.

    if p: x = a                     x = if p then a else b
    else: x = b             ->      (and a write to `x` may now be one to `a` or to `b`)

The two edges are the ends of two branches, or the entry to a loop and the end of its body.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np

from arrc.ir.types import FALSE, ZERO, Atom, Const, Scalar, Var
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import Graph, owner_of
from arrc.tracing.python.heap import UNBOUND, Heap, Slot, unchanged, variables_of
from arrc.tracing.python.jumps import RESULT
from arrc.tracing.scalars import Operand, promoted
from arrc.tracing.source_spans import TracingError
from arrc.tracing.values import Array, Complex, Traced, operand, traced
from arrc.tracing.views import Base, View

_DATA = (Array, bool, int, float, complex, np.number, np.bool_, np.ndarray)


class Mismatch(TracingError):
    """A variable has one type on one path, and another on the other."""


@dataclass(eq=False, slots=True)
class Phi:
    """A scalar or an array that differs between the edges, with the type that serves both."""

    name: str
    edges: list[Any]
    type: Scalar | None = None
    weak: bool = False
    rank: int = 0
    is_array: bool = False
    contiguous: bool = True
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
        return tuple(n if g.assumptions.example(n) else ZERO for n in self.shape(g, 1 - edge))

    def view(self, edge: int) -> View | None:
        return None if self.edges[edge] is UNBOUND else traced(self.edges[edge])._view

    def bind(self, g: Graph, atom: Atom) -> None:
        if isinstance(atom, Var) and self.name.isidentifier() and self.name[0] != "_":
            atom.name = self.name
        base = Base(atom, g.scope, (g.span, self.name), self.contiguous)
        self.value = Traced(View.of(base)) if self.is_array else Traced(atom, self.weak)


def _kind(value: Any) -> str:
    if isinstance(value, Array | np.ndarray | np.generic):
        return "[]" * value.ndim + str(value.dtype)
    return "None" if value is None else f"a {type(value).__name__}"


def mismatch(g: Graph, name: str, first: str, second: str) -> NoReturn:
    what = "the result" if name == RESULT else f"`{name}`" if name else "this"
    raise Mismatch(
        f"{what} is {first} on one path and {second} on another, and data decides which is taken",
        g.span,
        "Give it one type and one number of dimensions, for instance with `.astype(...)`.",
    )


def joined(g: Graph, name: str, first: Any, second: Any) -> Any:
    """The structure that both values have, with a `Phi` wherever they differ.

    In a loop, `first` is the result of the previous attempt, and its phis get a new second edge.
    """
    if unchanged(first, second) or _same_array(first, second):
        return first
    pair = first, second
    if all(v is UNBOUND or isinstance(v, (Phi, *_DATA)) for v in pair):
        if any(
            isinstance(v, Complex) or (not isinstance(v, Array | Phi) and np.iscomplexobj(v))
            for v in pair
        ):
            parts = zip(*(_complex_parts(g, name, v) for v in pair))
            return Complex(*(joined(g, name, *part) for part in parts))
        phi = first if isinstance(first, Phi) else Phi(name, [first, second])
        phi.edges[1] = second
        return phi
    like = second if first is UNBOUND else first
    if isinstance(like, tuple | list | dict):
        keys = list(like) if isinstance(like, dict) else range(len(like))
        if all(v is UNBOUND or _has_keys(v, like) for v in pair):
            items = ((v if v is UNBOUND else v[key] for v in pair) for key in keys)
            return _container(like, [joined(g, name, *item) for item in items])
    elif any(v is UNBOUND for v in pair):
        return like
    return mismatch(g, name, *(_kind(v.edges[0] if isinstance(v, Phi) else v) for v in pair))


def _same_array(a: Any, b: Any) -> bool:
    views = [value._view for value in (a, b) if isinstance(value, Traced) and value._view]
    return len(views) == 2 and views[0].same_as(views[1])


def _has_keys(value: Any, like: Any) -> bool:
    same = type(value) is type(like) and len(value) == len(like)
    return same and (not isinstance(like, dict) or value.keys() == like.keys())


def _container(like: Any, items: list[Any]) -> Any:
    if isinstance(like, dict):
        return dict(zip(like, items))
    return type(like)(*items) if hasattr(like, "_fields") else type(like)(items)


def _complex_parts(g: Graph, name: str, value: Any) -> Sequence[Any]:
    if value is UNBOUND or isinstance(value, Complex):
        return trees.children(value) or (value, value)
    if not isinstance(value, Phi | Array) and np.iscomplexobj(value):
        return value.real, value.imag
    if not (value.weak if isinstance(value, Phi) else traced(value)._weak):
        mismatch(g, name, "real", "complex")
    return value, 0.0


def map_phis(change: Callable[[Phi], Any], tree: Any) -> Any:
    """Parts without a phi stay the objects that they are."""
    if isinstance(tree, Phi):
        return change(tree)
    if isinstance(tree, Complex):
        parts = [map_phis(change, part) for part in tree.parts()]
        same = all(new is old for new, old in zip(parts, tree.parts()))
        return tree if same else Complex(*(p if isinstance(p, Phi) else traced(p) for p in parts))
    if not isinstance(tree, tuple | list | dict):
        return tree
    items = list(tree.values() if isinstance(tree, dict) else tree)
    changed = [map_phis(change, item) for item in items]
    return tree if all(a is b for a, b in zip(items, changed)) else _container(tree, changed)


Pair: TypeAlias = tuple[Phi, "Phi | Base"]


class Join:
    """The state that passes through a branch or a loop, whose parts are these `functions`.

    `values` has the slots that change, `written` the bases, with whether their contents stay known,
    and `overlaps` the arrays that may share memory, with whether they are then the same array.
    """

    def __init__(self, g: Graph, functions: Sequence[Any], dead: Sequence[str]) -> None:
        self.g, self.versions = g, g.versions
        self.heap = Heap(functions, lambda array: id(owner_of(array)) in g.sites)
        self.dead = {s for f in functions for name, s in variables_of(f).items() if name in dead}
        self.values: dict[Slot, Any] = {}
        self.written: dict[Base, bool] = {}
        self.overlaps: dict[Pair, bool] = {}

    def undo(self) -> None:
        self.heap.restore()
        self.g.versions = self.versions

    def changes(self) -> dict[Slot, Any]:
        """What the code has assigned to live variables."""
        for array, _ in self.heap.overwritten():
            self.g.make_writable(array)
        for container, _ in self.heap.resized():
            self.g.fail(
                f"data decides whether or how often this changes a {type(container).__name__}",
                "Write to an array that is made beforehand, as with `np.zeros`.",
            )
        found = {slot: new for slot, new in self.heap.assigned().items() if slot not in self.dead}
        changed = {id(slot.owner) for slot in found}
        for slot, new in found.items():
            if not changed.isdisjoint((id(new), id(self.heap.slots[slot]))):
                self.g.fail(f"`{slot.name}` names one container or another, and writes to it")
        return found

    def phis(self) -> list[Phi]:
        found: list[Phi] = []
        map_phis(lambda phi: found.append(phi) or phi, list(self.values.values()))  # type: ignore[func-returns-value]
        return found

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
            slot.set(map_phis(lambda phi: phi.value, tree))
