"""Flattening of structured values, as with JAX's pytrees, for both front ends.

    {"b": (x, y), "a": z}  <->  [z, x, y]

Structure exists only in Python: an array of pairs is a pair of arrays. A tree is a tuple, a dict, a
`Branch` or a leaf, and its leaves come in the order that `signature` describes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from arrc.stage.signature import field_order


class Branch:
    """An inner node of a tree that is neither a tuple nor a dict."""

    __slots__ = ()

    def parts(self) -> Sequence[Any]:
        return ()

    def with_parts(self, parts: Sequence[Any]) -> Branch:
        return self


def _keys(tree: dict[Any, Any]) -> list[Any]:
    by_name = {str(key): key for key in tree}
    return [by_name[name] for name in field_order(by_name)]


def children(tree: Any) -> Sequence[Any] | None:
    """The parts of an inner node; None for a leaf."""
    if isinstance(tree, Branch):
        return tree.parts()
    if isinstance(tree, dict):
        return [tree[key] for key in _keys(tree)]
    return tree if isinstance(tree, tuple) else None


def leaves(tree: Any) -> list[Any]:
    parts = children(tree)
    return [tree] if parts is None else [leaf for part in parts for leaf in leaves(part)]


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """The same structure around changed leaves, which are visited in the order of `leaves`."""
    if (old := children(tree)) is None:
        return change(tree)
    parts = [map_leaves(change, part) for part in old]
    if isinstance(tree, Branch):
        return tree.with_parts(parts)
    if isinstance(tree, dict):
        return tree | dict(zip(_keys(tree), parts))
    return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)


def rebuild(like: Any, new_leaves: Iterable[Any]) -> Any:
    """A tree structured as `like`, with the first of `new_leaves` as its leaves."""
    supply = iter(new_leaves)
    return map_leaves(lambda _: next(supply), like)


def outline(tree: Any, leaf: Callable[[Any], str] = lambda _: "_") -> str:
    """The structure of tuples and dicts as text. Two correspond if their outlines are equal."""
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{key}: {outline(tree[key], leaf)}" for key in _keys(tree)) + "}"
    if isinstance(tree, tuple):
        return f"({', '.join(outline(part, leaf) for part in tree)}{',' * (len(tree) == 1)})"
    if isinstance(tree, Branch):
        return type(tree).__name__ + outline(tuple(tree.parts()), leaf)
    return leaf(tree)
