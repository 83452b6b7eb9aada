"""Tuples and dicts of values, which exist only in Python: an array of pairs is a pair of arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from arrc.stage.signature import field_order


def children(tree: Any) -> list[Any] | None:
    """The parts of a tuple or a dict, in the order of the language's fields; None for a leaf."""
    if isinstance(tree, dict):
        by_name = {str(key): part for key, part in tree.items()}
        return [by_name[name] for name in field_order(by_name)]
    return list(tree) if isinstance(tree, tuple) else None


def leaves(tree: Any) -> list[Any]:
    parts = children(tree)
    return [tree] if parts is None else [leaf for part in parts for leaf in leaves(part)]


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """The same structure around changed leaves, which are visited in the order of `leaves`."""
    if isinstance(tree, dict):
        keys = {str(key): key for key in tree}
        changed = {keys[name]: mapped(change, tree[keys[name]]) for name in field_order(keys)}
        return {key: changed[key] for key in tree}
    if isinstance(tree, tuple):
        parts = [mapped(change, part) for part in tree]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    return change(tree)


def rebuilt(like: Any, new_leaves: Iterable[Any]) -> Any:
    supply = iter(new_leaves)
    return mapped(lambda _: next(supply), like)


def outline(tree: Any, leaf: Callable[[Any], str] = lambda _: "_") -> str:
    """The structure as text. Two trees correspond if their outlines are equal."""
    if isinstance(tree, dict):
        named = zip(field_order(map(str, tree)), children(tree) or ())
        return "{" + ", ".join(f"{name}: {outline(part, leaf)}" for name, part in named) + "}"
    if isinstance(tree, tuple):
        return f"({', '.join(outline(part, leaf) for part in tree)}{',' * (len(tree) == 1)})"
    return leaf(tree)
