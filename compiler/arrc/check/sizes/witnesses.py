"""Free sizes of a type, and witnesses: where in a value a size can be read.

in ([n]f32, [n + m]f32), `n` is witnessed by dimension 0 of field 0, and `m` is not witnessed
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import TypeAlias

from arrc.check.core import Witness
from arrc.check.types import nodes as ty
from arrc.check.types.substitution import parts, represent, resolve_size

# The leaves of a size, other than numbers.
SizeName: TypeAlias = ty.Symbol | ty.SizeVar


class Position(Enum):
    """Where a size stands: in the value itself, or on one side of the nearest function type."""

    VALUE = auto()
    PARAMETER = auto()
    RESULT = auto()


def names_in(size: ty.Size) -> Iterator[SizeName]:
    size = resolve_size(size)
    if isinstance(size, ty.Formula) and size.symbols is not None:
        yield from size.symbols
    elif isinstance(size, ty.Formula):
        for operand in size.operands:
            yield from names_in(operand)
    elif isinstance(size, (ty.Symbol, ty.SizeVar)):
        yield size


def free_sizes(type: ty.Type, only: Position | None = None) -> dict[SizeName, None]:
    """The names in a type's sizes that it does not bind itself, in order."""
    found: dict[SizeName, None] = {}
    if type.contents & ty.HAS_SIZE:
        _collect(type, Position.VALUE, (), only, found)
    return found


def _collect(
    type: ty.Type,
    position: Position,
    bound: tuple[ty.Symbol | None, ...],
    only: Position | None,
    found: dict[SizeName, None],
) -> None:
    if isinstance(type, ty.Arrow):
        _collect(type.param, Position.PARAMETER, bound, only, found)
        _collect(type.result, Position.RESULT, (*bound, type.binder, *type.hidden), only, found)
        return
    for part in parts(type):
        if not isinstance(part, ty.Type):
            if only is None or only is position:
                found.update((name, None) for name in names_in(part) if name not in bound)
        elif part.contents & ty.HAS_SIZE:
            inner = Position.PARAMETER if isinstance(type, ty.Named) else position
            _collect(part, inner, bound, only, found)


def value_sizes(type: ty.Type) -> Iterator[ty.Size]:
    """The sizes of the arrays that a value of the type surely holds.

    An abstract type must hold an array of each size that it takes, but may ignore a type argument.
    """
    if type.contents & ty.HAS_SIZE and not isinstance(type, ty.Arrow):
        for part in parts(type):
            if not isinstance(part, ty.Type):
                yield resolve_size(part)
            elif not isinstance(type, ty.Named):
                yield from value_sizes(part)


def witnesses(type: ty.Type, sizes: Collection[ty.Symbol]) -> tuple[Witness, ...]:
    """Where to read those of `sizes` that stand alone as a dimension in a value of the type."""
    found: dict[ty.Symbol, Witness] = {}

    def search(part: ty.Type, path: tuple[str | tuple[str, int], ...], rank: int) -> None:
        match part:
            case _ if not part.contents & ty.HAS_SIZE:
                pass
            case ty.Array():
                size = resolve_size(part.size)
                if isinstance(size, ty.Symbol) and size in sizes:
                    found.setdefault(size, Witness(size, path, rank))
                search(part.element, path, rank + 1)
            case ty.Record():
                for name, field in part.fields.items():
                    search(field, (*path, name), rank)
            case ty.Sum():
                for name, payload in part.constructors.items():
                    for place, item in enumerate(payload):
                        search(item, (*path, (name, place)), rank)
            case ty.Named() if part.name.representation:
                search(represent(part), path, rank)

    if sizes:
        search(type, (), 0)
    return tuple(found.values())
