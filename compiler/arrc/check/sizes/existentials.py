"""Existential sizes: replaces the sizes in a type that mention names which leave scope.

([k]a, [n - k]a), where `k` leaves scope    ->    ?[d].([d]a, [n - d]a)
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from arrc.check.sizes.formulas import same_size, weight_of
from arrc.check.sizes.witnesses import SizeName, free_sizes, names_in, value_sizes
from arrc.check.types.nodes import HAS_SIZE, Arrow, Formula, Size, Symbol, Type
from arrc.check.types.substitution import map_formula, map_parts, resolve_size, with_sides

_Replaced: TypeAlias = list[tuple[Size, Symbol]]


def hide_sizes(
    type: Type, out_of_scope: Callable[[SizeName], bool], unknown: Callable[[SizeName], Symbol]
) -> tuple[Type, list[Symbol]]:
    """Replaces each size that mentions an `out_of_scope` name by an `unknown` made for that name.

    Gives the new sizes that are free. Those needed only in a function's result are bound there.
    """
    escaping = {name for name in free_sizes(type) if out_of_scope(name)}
    if not escaping:
        return type, []
    return _Hider(escaping, unknown).value(type, [])


class _Hider:
    def __init__(self, escaping: set[SizeName], unknown: Callable[[SizeName], Symbol]) -> None:
        self.escaping = escaping
        self.unknown = unknown

    def value(self, type: Type, outer: _Replaced) -> tuple[Type, list[Symbol]]:
        """Small sizes go first, so that `([k]a, [n - k]a)` keeps its relation."""
        replaced = list(outer)
        for size in sorted(value_sizes(type), key=weight_of):
            self._size(size, replaced)
        type = self._type(type, replaced)
        return type, [symbol for _, symbol in replaced[len(outer) :]]

    def _type(self, type: Type, replaced: _Replaced) -> Type:
        if not type.contents & HAS_SIZE:
            return type
        if isinstance(type, Arrow):
            param = self._type(type.param, replaced)
            result, hidden = self.value(type.result, replaced)
            return with_sides(type, param, result, (*type.hidden, *hidden))
        return map_parts(type, lambda t: self._type(t, replaced), lambda s: self._size(s, replaced))

    def _size(self, size: Size, replaced: _Replaced) -> Size:
        rewritten = self._rewrite(size, replaced)
        cause = next((name for name in names_in(rewritten) if name in self.escaping), None)
        if cause is None:
            return rewritten
        replaced.append((size, self.unknown(cause)))
        return replaced[-1][1]

    def _rewrite(self, size: Size, replaced: _Replaced) -> Size:
        size = resolve_size(size)
        for old, new in replaced:
            if same_size(old, size):
                return new
        if isinstance(size, Formula):
            return map_formula(size, lambda type: type, lambda part: self._rewrite(part, replaced))
        return size
