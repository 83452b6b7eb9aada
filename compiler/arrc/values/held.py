"""A notebook's top-level data, which its symbols hold.

A symbol with a `Foreign` origin holds a number, or the leaves of a value. So data lives exactly as
long as a scope or a function can reach it, and a function needs no session to be called or pickled.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from arrc.check import Scope, parse_type
from arrc.check.core import Foreign, SizeOf, Witness
from arrc.check.types import nodes as types
from arrc.check.types.nodes import Symbol, Type
from arrc.ir.types import Scalar
from arrc.stage import typed
from arrc.stage.signature import Abstract, ArrayOf, Data, RecordOf, SumOf, take_leaves
from arrc.values.leaves import read_leaf


@dataclass(frozen=True, slots=True)
class Held:
    data: Data
    leaves: tuple[Any, ...]

    def as_origin(self, type: Type) -> Foreign:
        """The checker compares sizes with numbers, so a scalar stands for itself."""
        return Foreign(self.leaves[0] if isinstance(self.data, Scalar) else self, type)


def held_by(symbol: Symbol) -> Held:
    assert isinstance(symbol.origin, Foreign), symbol
    value = symbol.origin.value
    if isinstance(value, Held):
        return value
    assert isinstance(symbol.type, types.Prim), symbol
    scalar = symbol.type.scalar
    return Held(scalar, (read_leaf(value, scalar, 0, f"`{symbol.name}`"),))


def settle(symbol: Symbol, held: Held) -> None:
    """Makes a symbol hold its value, and the sizes in its type theirs.

    That cuts its ties to whatever it was computed from, and theirs to it.
    """
    symbol.origin = held.as_origin(symbol.type)
    for size in (part for part in typed.mentioned(symbol.type) if isinstance(part, Symbol)):
        match size.origin:
            case SizeOf(value, Witness() as witness) if value is symbol:
                if (length := _measure(held, witness)) is not None:
                    size.origin = Foreign(length, types.I64)


def integer_of(symbol: Symbol) -> int | None:
    """The value of a size or of an integer, if it is known."""
    match symbol.origin:
        case Foreign(value) if hasattr(value, "__index__"):
            return int(value.__index__())
        case SizeOf(Symbol(origin=Foreign()) as whole, Witness() as witness):
            return _measure(held_by(whole), witness)
    return None


def type_of(held: Held, scope: Scope | None = None) -> Type:
    """The type of a value, with its actual lengths as sizes. `scope` names its abstract types."""
    shapes = (tuple(map(int, leaf.shape)) for leaf in held.leaves)
    return typed.type_of(held.data, shapes, lambda name: parse_type(name, scope))


def _measure(held: Held, witness: Witness) -> int | None:
    data, leaves = held.data, iter(held.leaves)
    for step in witness.path:
        while isinstance(data, ArrayOf | Abstract):
            data = data.element if isinstance(data, ArrayOf) else data.representation
        members: dict[object, Data] = {}
        if isinstance(data, RecordOf):
            members = dict(data.fields)
        elif isinstance(data, SumOf):
            next(leaves)
            members = {
                (c, k): item for c, items in data.constructors for k, item in enumerate(items)
            }
        if step not in members:
            return None
        for key, data in members.items():
            if key == step:
                break
            take_leaves(data, leaves)
    leaf = next(leaves)
    return int(leaf if witness.dimension is None else leaf.shape[witness.dimension])
