"""Reads the checker's types in a frame: the values that they describe, and their `Data`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar, assert_never, cast

from arrc.check.types import nodes as t
from arrc.check.types import substitution
from arrc.check.types.substitution import represent
from arrc.ir.types import BOOL, FALSE, Atom, Scalar
from arrc.stage.frames import Deferred, Frame
from arrc.stage.signature import (
    Abstract,
    ArrayOf,
    ComplexOf,
    Data,
    RecordOf,
    SumOf,
    field_order,
    leaf_types,
    tag_type,
    take_leaves,
)
from arrc.stage.values import Function, Record, Sum, Value
from arrc.syntax.tree import Liftedness

Shape = tuple[Atom | None, ...]
S = TypeVar("S")


def unfold(type: t.Type, frame: Frame) -> tuple[t.Type, Frame]:
    """What a type parameter stands for, and the frame in which to read that."""
    while isinstance(type, t.Named) and isinstance(given := frame.find(type.name), Deferred):
        assert isinstance(given.argument, t.Type)
        type, frame = given.argument, given.frame
    return type, frame


def make_value(
    type: t.Type,
    frame: Frame,
    size: Callable[[t.Size, Frame], S],
    leaf: Callable[[Scalar, tuple[S, ...]], Atom],
    shape: tuple[S, ...] = (),
) -> Value:
    """Makes a value of a type, leaf by leaf."""
    type, frame = unfold(type, frame)
    part = partial(make_value, frame=frame, size=size, leaf=leaf, shape=shape)
    match type:
        case t.Prim(scalar):
            return leaf(scalar, shape)
        case t.Array(count, element):
            return part(element, shape=(*shape, size(count, frame)))
        case t.Record(fields) if fields:
            return Record({name: part(fields[name]) for name in field_order(fields)})
        case t.Sum(constructors):
            tag = leaf(tag_type(len(constructors)), shape)
            return Sum(tag, {c: tuple(map(part, constructors[c])) for c in sorted(constructors)})
        case t.Arrow(result=result):
            return Function(1, lambda _: part(result, shape=()))
        case t.Named() if type.name.representation:
            return part(represent(type))
        case _:
            return Record({"": leaf(BOOL, shape)})


def shapes_of(
    type: t.Type, frame: Frame, size: Callable[[t.Size, Frame], S]
) -> list[tuple[S, ...]]:
    """The shape of each leaf of a value of this type."""
    found: list[tuple[S, ...]] = []

    def note(_: Scalar, shape: tuple[S, ...]) -> Atom:
        found.append(shape)
        return FALSE

    make_value(type, frame, size, note)
    return found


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
            payloads = (tuple(data_of(item, frame) for item in p) for p in constructors.values())
            return SumOf(tuple(sorted(zip(constructors, payloads))))
        case t.Named() if part := t.complex_part(type):
            return ComplexOf(cast(Scalar, data_of(part, frame)))
        case t.Named() if type.name.representation:
            return Abstract(type.name.name, data_of(represent(type), frame))
        case _:
            raise TypeError("a function cannot be passed to or from Python")


def number_of(type: t.Type, frame: Frame) -> Scalar | ComplexOf:
    number = type.scalar if isinstance(type, t.Prim) else data_of(type, frame)
    assert isinstance(number, Scalar | ComplexOf), type
    return number


def type_of(
    data: Data,
    shapes: Iterable[Sequence[t.Size]] | None = None,
    named: Callable[[str], t.Type] | None = None,
) -> t.Type:
    """The type whose leaves have these `shapes`; without them, each size is a symbol of its own.

    `named` looks up an abstract type.
    """
    if shapes is None:
        shapes = ([t.size_symbol("", None) for _ in range(rank)] for _, rank in leaf_types(data))

    def walk(data: Data, own: Sequence[Sequence[t.Size]], rank: int) -> t.Type:
        rest = iter(own[isinstance(data, SumOf) :])

        def part(item: Data) -> t.Type:
            return walk(item, take_leaves(item, rest), rank)

        match data:
            case Scalar():
                return t.PRIMS[data]
            case ComplexOf():
                return t.complex_type(t.PRIMS[data.part])
            case ArrayOf(element):
                return t.Array(own[0][rank], walk(element, own, rank + 1))
            case RecordOf(fields):
                return t.Record({name: part(item) for name, item in fields})
            case SumOf(constructors):
                return t.Sum({name: tuple(map(part, items)) for name, items in constructors})
            case Abstract(name, _) if named:
                return named(name)
            case Abstract(name, representation):
                hidden = t.Abbreviation(part(representation))
                return t.Named(t.TypeName(name, Liftedness.UNLIFTED, hidden))
            case _:
                assert_never(data)

    return walk(data, list(shapes), 0)


def instantiate(type: t.Type, data: Data, frame: Frame) -> None:
    """Binds the type parameters that are still open to the parts of `data` that they meet."""
    match type, data:
        case t.Named(name), _ if name.representation is None:
            frame.bound.setdefault(name, Deferred(type_of(data), frame))
        case t.Named(), ComplexOf() if part := t.complex_part(type):
            instantiate(part, data.part, frame)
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
        case t.Record() | t.Sum():
            for item in t.components(type).values():
                yield from parts(item)
        case t.Named() if type.name.representation:
            yield from parts(represent(type))


def is_data(type: t.Type) -> bool:
    return not any(isinstance(part, t.Arrow) for part in parts(type))


def may_hide_sizes(type: t.Type) -> bool:
    named = (part.name for part in parts(type) if isinstance(part, t.Named))
    return any(name.liftedness is not Liftedness.UNLIFTED for name in named)


def mentioned(type: t.Argument) -> Iterator[t.Argument]:
    """The type, and the types and sizes that are written in it, at any depth."""
    yield type
    for part in substitution.parts(type) if isinstance(type, t.Type) else ():
        yield from mentioned(part)
