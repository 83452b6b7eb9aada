"""Finds the arguments that decide a polymorphic function's type parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from arrc.check.types.nodes import Named, Symbol, Type, TypeName
from arrc.stage.boundary import arrows
from arrc.stage.signature import Data
from arrc.stage.typed import mentioned
from arrc.values.describe import describe


def parameter_types(symbol: Symbol) -> list[Type]:
    return [arrow.param for arrow in arrows(symbol.type)]


def deciding_types(symbol: Symbol, args: Sequence[Any]) -> tuple[Data | None, ...]:
    """The types of the arguments that decide, and None for those that must then convert.

    As in NumPy, Python's numbers and lists give way to values that have a type of their own.
    """
    params = parameter_types(symbol)
    undecided = {param for param in symbol.params if isinstance(param, TypeName)}
    found: list[Data | None] = [None] * len(args)
    for k in sorted(range(len(args)), key=lambda k: type(args[k]) in (int, float, list)):
        names = {part.name for part in mentioned(params[k]) if isinstance(part, Named)}
        if decided := undecided & names:
            found[k] = describe(args[k], f"argument {k + 1} of `{symbol.name}`")
            undecided -= decided
    return tuple(found)
