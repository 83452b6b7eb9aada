"""What expressions evaluate to while they are staged.

Only scalars and arrays of scalars exist at run time; they are atoms of the IR. Everything else is
a Python structure around them. An array of records is a record of arrays, and likewise for sums,
so an operation on arrays is that operation on each leaf.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from arrc.check.types.nodes import MAX_TYPE_PARTS, TooLarge
from arrc.ir.types import FALSE, Atom, Const, Var
from arrc.stage import trees
from arrc.stage.signature import field_order


@dataclass(slots=True)
class Record(trees.Branch):
    """Its fields are in the order of its leaves."""

    fields: dict[str, Value]
    width: int = field(init=False)

    def __post_init__(self) -> None:
        self.width = _width(self.parts())

    def parts(self) -> Sequence[Value]:
        return [*self.fields.values()]

    def with_parts(self, parts: Sequence[Value]) -> Record:
        return Record(dict(zip(self.fields, parts)))


@dataclass(slots=True)
class Sum(trees.Branch):
    """It has a payload for every constructor, in alphabetical order; `tag` says which counts."""

    tag: Atom
    payloads: dict[str, tuple[Value, ...]]
    width: int = field(init=False)

    def __post_init__(self) -> None:
        self.width = _width(self.parts())

    def parts(self) -> Sequence[Value]:
        return [self.tag, *(item for items in self.payloads.values() for item in items)]

    def with_parts(self, parts: Sequence[Value]) -> Sum:
        rest = iter(parts[1:])
        payloads = {c: tuple(next(rest) for _ in items) for c, items in self.payloads.items()}
        return Sum(atom(parts[0]), payloads)

    def tag_of(self, constructor: str) -> Const:
        return Const(self.tag.scalar, list(self.payloads).index(constructor))


@dataclass(slots=True)
class Function(trees.Branch):
    """`run` emits the function's code, once it has `arity` arguments; `held` are the first few."""

    arity: int
    run: Callable[..., Value]
    held: tuple[Value, ...] = ()


Value: TypeAlias = Var | Const | Record | Sum | Function


def _width(parts: Iterable[Value]) -> int:
    """Generic functions can nest a value in itself more often than any one type shows."""
    width = sum([part.width if isinstance(part, (Record, Sum)) else 1 for part in parts])
    if width > MAX_TYPE_PARTS:
        raise TooLarge(f"a value has more than {MAX_TYPE_PARTS:,} parts")
    return width


UNIT = Record({"": FALSE})


def record(fields: Mapping[str, Value]) -> Record:
    return Record({name: fields[name] for name in field_order(fields)}) if fields else UNIT


def tuple_of(items: Iterable[Value]) -> Record:
    fields = {str(k): item for k, item in enumerate(items)}
    return Record(fields) if fields else UNIT


def field_of(value: Value, name: str) -> Value:
    assert isinstance(value, Record), value
    return value.fields[name]


def with_field(value: Value, name: str, item: Value) -> Record:
    assert isinstance(value, Record), value
    return Record(value.fields | {name: item})


def payload_of(value: Value, constructor: str) -> tuple[Value, ...]:
    assert isinstance(value, Sum), value
    return value.payloads[constructor]


def atom(value: Value) -> Atom:
    """A value whose type is known to be a scalar or an array of scalars."""
    assert isinstance(value, (Var, Const)), value
    return value


def call(function: Value, *args: Value) -> Value:
    while args:
        assert isinstance(function, Function), function
        args, arity = function.held + args, function.arity
        if len(args) < arity:
            return Function(arity, function.run, args)
        function, args = function.run(*args[:arity]), args[arity:]
    return function


def leaves(*values: Value) -> list[Atom]:
    """The atoms in values, in the order that `signature` describes. A function has none."""
    return trees.leaves(values)


# The same functions, with the types that they have on staged values
map_leaves: Callable[[Callable[[Atom], Atom], Value], Value] = trees.map_leaves
rebuild: Callable[[Value, Iterable[Atom]], Value] = trees.rebuild


def shape_of(array: Value) -> tuple[Atom, ...]:
    """Starts with the dimensions that the array's type shows."""
    while parts := trees.children(array):
        array = parts[0]
    return atom(array).shape


def length(array: Value) -> Atom:
    return shape_of(array)[0]


def holds_function(value: Value) -> bool:
    return isinstance(value, Function) or any(map(holds_function, trees.children(value) or ()))


def label(value: Value, name: str) -> None:
    """Gives the user's name to those variables in a value that have none yet."""
    for leaf in leaves(value):
        if isinstance(leaf, Var) and not leaf.name:
            leaf.name = name
