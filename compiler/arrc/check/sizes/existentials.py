"""Existential sizes: replaces the sizes in a type that mention names which leave scope.

([k]a, [n - k]a), where `k` leaves scope    ->    ?[d].([d]a, [n - d]a)
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from arrc.check.sizes.formulas import same_size, weight_of
from arrc.check.sizes.witnesses import SizeName, free_sizes, names_in, value_sizes
from arrc.check.types import nodes as ty
from arrc.check.types.substitution import map_formula, map_parts, resolve_size, with_sides

_Replaced: TypeAlias = list[tuple[ty.Size, ty.Symbol]]


def hide_sizes(
    type: ty.Type,
    out_of_scope: Callable[[SizeName], bool],
    unknown: Callable[[SizeName], ty.Symbol],
) -> tuple[ty.Type, list[ty.Symbol]]:
    """Replaces each size that mentions an `out_of_scope` name by an `unknown` made for that name.

    Gives the new sizes that are free. Those needed only in a function's result are bound there.
    """
    escaping = {name for name in free_sizes(type) if out_of_scope(name)}
    if not escaping:
        return type, []
    return _Hider(escaping, unknown).value(type, [])


class _Hider:
    def __init__(self, escaping: set[SizeName], unknown: Callable[[SizeName], ty.Symbol]) -> None:
        self.escaping = escaping
        self.unknown = unknown

    def value(self, type: ty.Type, outer: _Replaced) -> tuple[ty.Type, list[ty.Symbol]]:
        """Small sizes go first, so that `([k]a, [n - k]a)` keeps its relation."""
        replaced = list(outer)
        for size in sorted(value_sizes(type), key=weight_of):
            self._size(size, replaced)
        type = self._type(type, replaced)
        return type, [symbol for _, symbol in replaced[len(outer) :]]

    def _type(self, type: ty.Type, replaced: _Replaced) -> ty.Type:
        if not type.contents & ty.HAS_SIZE:
            return type
        if isinstance(type, ty.Arrow):
            param = self._type(type.param, replaced)
            result, hidden = self.value(type.result, replaced)
            return with_sides(type, param, result, (*type.hidden, *hidden))
        return map_parts(type, lambda t: self._type(t, replaced), lambda s: self._size(s, replaced))

    def _size(self, size: ty.Size, replaced: _Replaced) -> ty.Size:
        rewritten = self._rewrite(size, replaced)
        cause = next((name for name in names_in(rewritten) if name in self.escaping), None)
        if cause is None:
            return rewritten
        replaced.append((size, self.unknown(cause)))
        return replaced[-1][1]

    def _rewrite(self, size: ty.Size, replaced: _Replaced) -> ty.Size:
        size = resolve_size(size)
        for old, new in replaced:
            if same_size(old, size):
                return new
        if isinstance(size, ty.Formula):
            return map_formula(size, lambda type: type, lambda part: self._rewrite(part, replaced))
        return size
