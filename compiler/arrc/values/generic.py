"""Finds the arguments that decide a polymorphic function's type parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from arrc.check.types.nodes import Named, Size, Symbol, Type, TypeName
from arrc.stage.boundary import arrows
from arrc.stage.signature import Data
from arrc.values.describe import describe
from arrc.values.held import parts_of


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
        if decided := undecided & _names_in(params[k]):
            found[k] = describe(args[k], f"argument {k + 1} of `{symbol.name}`")
            undecided -= decided
    return tuple(found)


def _names_in(type: Type | Size) -> set[TypeName]:
    own = {type.name} if isinstance(type, Named) else set()
    return own.union(*map(_names_in, parts_of(type)))
