"""A minimum vertex cut, by shortest augmenting paths (Edmonds-Karp)."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

V = TypeVar("V", bound=Hashable)

# A vertex is an entrance and an exit, joined by an edge that has the vertex's cost as its capacity.
_ENTRANCE, _EXIT = False, True
_Half: TypeAlias = tuple[V, bool]


@dataclass(frozen=True, slots=True)
class Cut(Generic[V]):
    """`before` has the vertices on the side of the sources, and `on` those that are cut."""

    before: set[V]
    on: set[V]


def minimum_cut(
    edges: Iterable[tuple[V, V]],
    sources: Mapping[V, float],
    sinks: Collection[V],
    costs: Mapping[V, int],
) -> Cut[V]:
    """Of the cheapest ways to part the sources from the sinks, the one nearest the sources.

    A vertex is cut at its cost, if it has one; a sink may be cut too. A source may instead be
    switched off, at the price that `sources` gives.
    """
    residual: dict[_Half[V], dict[_Half[V], float]] = {}

    def add(vertex: V) -> None:
        if (vertex, _ENTRANCE) not in residual:
            residual[vertex, _ENTRANCE] = {(vertex, _EXIT): costs.get(vertex, math.inf)}
            residual[vertex, _EXIT] = {}

    for source in sources:
        add(source)
    for tail, head in edges:
        add(tail)
        add(head)
        residual[tail, _EXIT][head, _ENTRANCE] = math.inf
    ends = {(sink, _EXIT) for sink in sinks}
    # What a search has reached without finding a sink can never reach one again.
    dead_ends: set[_Half[V]] = set()
    for source, supply in sources.items():
        while supply and (path := _search(residual, (source, _ENTRANCE), ends, dead_ends)):
            amount = min(supply, *(residual[here][there] for here, there in path))
            supply = _add(supply, -amount)
            for here, there in path:
                residual[here][there] = _add(residual[here][there], -amount)
                residual[there][here] = _add(residual[there].get(here, 0), amount)
    before = {vertex for vertex, half in dead_ends if half == _EXIT}
    return Cut(before, {vertex for vertex, _ in dead_ends} - before)


def _add(capacity: float, amount: float) -> float:
    """Integers here may be too large to convert to floats."""
    return capacity if capacity == math.inf else capacity + amount


def _search(
    residual: Mapping[V, Mapping[V, float]], start: V, ends: Collection[V], dead_ends: set[V]
) -> list[tuple[V, V]]:
    """The edges of a shortest path with spare capacity. If there is none, `dead_ends` grows."""
    parents, queue = {start: start}, [] if start in dead_ends else [start]
    for node in queue:
        if node in ends:
            path = []
            while node != start:
                path.append((parents[node], node))
                node = parents[node]
            return path
        for head, capacity in residual[node].items():
            if capacity and head not in parents and head not in dead_ends:
                parents[head] = node
                queue.append(head)
    dead_ends.update(queue)
    return []
