"""How first-order values of the language correspond to the IR's flat scalars and arrays.

A value is a sequence of *leaves*, in this order:
- A record (a tuple is one with the fields "0", "1", ...) has its fields' leaves, in `field_order`.
  An empty record has one leaf, a bool that is false, so that an array of them has a shape.
- A sum has a tag, the position of its constructor in alphabetical order, and then the payloads of
  all constructors. The payloads of the others hold anything, but have the sizes that the type says.
- An array has its element's leaves, each with one more dimension in front.
- A complex number has one leaf of floats, with a last dimension of 2: NumPy's layout.
- An abstract type has the leaves of its representation.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar, assert_never

from arrc.ir.nodes import Function
from arrc.ir.types import BOOL, U8, U32, Scalar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ArrayOf:
    element: Data


@dataclass(frozen=True, slots=True)
class RecordOf:
    fields: tuple[tuple[str, Data], ...]

    @property
    def is_tuple(self) -> bool:
        """A record with the single field "0" is no tuple; the empty one is."""
        names = [name for name, _ in self.fields]
        return len(names) != 1 and names == [str(k) for k in range(len(names))]


@dataclass(frozen=True, slots=True)
class SumOf:
    constructors: tuple[tuple[str, tuple[Data, ...]], ...]

    @property
    def tag(self) -> Scalar:
        return tag_type(len(self.constructors))


@dataclass(frozen=True, slots=True)
class Abstract:
    """A type that a module hides. `name` is how the program writes it."""

    name: str
    representation: Data


@dataclass(frozen=True, slots=True)
class ComplexOf:
    part: Scalar

    def __str__(self) -> str:
        return f"complex {self.part}"


# The type of a first-order value, without its sizes.
Data: TypeAlias = Scalar | ComplexOf | ArrayOf | RecordOf | SumOf | Abstract


def tag_type(constructors: int) -> Scalar:
    return U8 if constructors <= 256 else U32


def field_order(names: Iterable[str]) -> list[str]:
    """Numbers first, by value, then names alphabetically."""
    return sorted(names, key=lambda name: (0, len(name), name) if name.isdigit() else (1, 0, name))


def leaf_types(data: Data, rank: int = 0) -> Iterator[tuple[Scalar, int]]:
    """The element type and the rank of each leaf."""
    for element, depth in leaf_data(data, rank):
        yield (element, depth) if isinstance(element, Scalar) else (element.part, depth + 1)


def leaf_data(data: Data, rank: int = 0) -> Iterator[tuple[Scalar | ComplexOf, int]]:
    """As `leaf_types`, but a complex number counts as an element."""
    match data:
        case Scalar() | ComplexOf():
            yield data, rank
        case ArrayOf(element):
            yield from leaf_data(element, rank + 1)
        case RecordOf(fields):
            for _, field in fields or (("", BOOL),):
                yield from leaf_data(field, rank)
        case SumOf(constructors):
            yield data.tag, rank
            for _, payload in constructors:
                for item in payload:
                    yield from leaf_data(item, rank)
        case Abstract(_, representation):
            yield from leaf_data(representation, rank)
        case _:
            assert_never(data)


def take_leaves(data: Data, leaves: Iterator[T]) -> tuple[T, ...]:
    """The next leaves, as many as a `data` has."""
    return tuple(next(leaves) for _ in leaf_types(data))


@dataclass(frozen=True, slots=True)
class Parameter:
    """`name` is None where the program has a pattern, or no parameter, in its text."""

    name: str | None
    data: Data


@dataclass(frozen=True, slots=True)
class Captured:
    """Top-level data of a notebook that the code reads; `binding` is the checker's."""

    binding: Hashable
    data: Data


@dataclass(frozen=True, slots=True)
class Staged:
    """`function` takes the leaves of `params`, then those of `captured`, and gives `result`'s.

    Its results may share memory with each other and with its arguments, which it never changes.
    """

    function: Function
    params: tuple[Parameter, ...]
    captured: tuple[Captured, ...]
    result: Data
