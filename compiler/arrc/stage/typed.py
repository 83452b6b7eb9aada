"""Reads the checker's types in a frame: the values that they describe, and their `Data`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import assert_never

from arrc.check.types import nodes as t
from arrc.check.types.substitution import represent
from arrc.ir.types import BOOL, Atom, Scalar
from arrc.stage.frames import Deferred, Frame
from arrc.stage.signature import Abstract, ArrayOf, Data, RecordOf, SumOf, field_order, tag_type
from arrc.stage.values import Function, Record, Sum, Value
from arrc.syntax.tree import Liftedness

Shape = tuple[Atom | None, ...]


def unfold(type: t.Type, frame: Frame) -> tuple[t.Type, Frame]:
    """What a type parameter stands for, and the frame in which to read that."""
    while isinstance(type, t.Named) and isinstance(given := frame.find(type.name), Deferred):
        assert isinstance(given.argument, t.Type)
        type, frame = given.argument, given.frame
    return type, frame


@dataclass(frozen=True, slots=True)
class Maker:
    """Makes a value of a type, leaf by leaf."""

    size: Callable[[t.Size, Frame], Atom | None]
    leaf: Callable[[Scalar, Shape], Atom]

    def value(self, type: t.Type, frame: Frame, shape: Shape = ()) -> Value:
        type, frame = unfold(type, frame)
        match type:
            case t.Prim(scalar):
                return self.leaf(scalar, shape)
            case t.Array(size, element):
                return self.value(element, frame, (*shape, self.size(size, frame)))
            case t.Record(fields) if fields:
                return Record({f: self.value(fields[f], frame, shape) for f in field_order(fields)})
            case t.Sum(constructors):
                tag = self.leaf(tag_type(len(constructors)), shape)
                payloads = {
                    name: tuple(self.value(item, frame, shape) for item in constructors[name])
                    for name in sorted(constructors)
                }
                return Sum(tag, payloads)
            case t.Arrow(result=result):
                return Function(1, lambda _: self.value(result, frame))
            case t.Named() if type.name.representation:
                return self.value(represent(type), frame, shape)
            case _:
                return Record({"": self.leaf(BOOL, shape)})


def data_of(type: t.Type, frame: Frame) -> Data:
    type, frame = unfold(type, frame)
    match type:
        case t.Prim(scalar):
            return scalar
        case t.Array(_, element):
            return ArrayOf(data_of(element, frame))
        case t.Record(fields):
            return RecordOf(tuple((f, data_of(fields[f], frame)) for f in field_order(fields)))
        case t.Sum(constructors):
            return SumOf(
                tuple(
                    (name, tuple(data_of(item, frame) for item in constructors[name]))
                    for name in sorted(constructors)
                )
            )
        case t.Named() if type.name.representation:
            return Abstract(type.name.name, data_of(represent(type), frame))
        case _:
            raise TypeError("a function cannot be passed to or from Python")


def type_of(data: Data) -> t.Type:
    """A type in which every size is a symbol of its own."""
    match data:
        case Scalar():
            return t.PRIMS[data]
        case ArrayOf(element):
            return t.Array(t.size_symbol("", None), type_of(element))
        case RecordOf(fields):
            return t.Record({name: type_of(item) for name, item in fields})
        case SumOf(constructors):
            return t.Sum({name: tuple(map(type_of, items)) for name, items in constructors})
        case Abstract(name, representation):
            hidden = t.Abbreviation(type_of(representation))
            return t.Named(t.TypeName(name, Liftedness.UNLIFTED, hidden))
        case _:
            assert_never(data)


def instantiate(type: t.Type, data: Data, frame: Frame) -> None:
    """Binds the type parameters that are still open to the parts of `data` that they meet."""
    match type, data:
        case t.Named(name), _ if name.representation is None:
            frame.bound.setdefault(name, Deferred(type_of(data), frame))
        case t.Named() as named, Abstract(_, representation):
            instantiate(represent(named), representation, frame)
        case t.Array(_, element), ArrayOf(given):
            instantiate(element, given, frame)
        case t.Record(fields), RecordOf(given_fields):
            for field, given in given_fields:
                instantiate(fields.get(field, t.UNIT), given, frame)
        case t.Sum(constructors), SumOf(given_constructors):
            for constructor, payload in given_constructors:
                for item, given in zip(constructors.get(constructor, ()), payload):
                    instantiate(item, given, frame)


def parts(type: t.Type) -> Iterator[t.Type]:
    """The type and those in it, looking through abstract types but not into functions."""
    yield type
    match type:
        case t.Array(_, element) | t.TypeVar(solution=element) if element:
            yield from parts(element)
        case t.Record(fields):
            for field in fields.values():
                yield from parts(field)
        case t.Sum(constructors):
            for payload in constructors.values():
                for item in payload:
                    yield from parts(item)
        case t.Named() if type.name.representation:
            yield from parts(represent(type))


def is_data(type: t.Type) -> bool:
    return not any(isinstance(part, t.Arrow) for part in parts(type))


def may_hide_sizes(type: t.Type) -> bool:
    named = (part.name for part in parts(type) if isinstance(part, t.Named))
    return any(name.liftedness is not Liftedness.UNLIFTED for name in named)
