"""The values for which Python has no type of its own."""

from __future__ import annotations

from typing import Any

from arrc.stage.signature import Abstract, ArrayOf, Data, SumOf


class Variant:
    """A value of a sum type: `#some 1` is `Variant("some", 1)`, with a `tag` and a `payload`."""

    __slots__ = ("_type", "payload", "tag")
    __match_args__ = ("tag", "payload")

    def __init__(self, tag: str, *payload: Any) -> None:
        if not isinstance(tag, str):
            raise TypeError(f"a tag is the name of a constructor, not {tag!r}")
        self.tag, self.payload = tag.removeprefix("#"), payload
        self._type: SumOf | None = None  # known for a value that a program made

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variant) and (self.tag, self.payload) == (other.tag, other.payload)

    def __hash__(self) -> int:
        return hash((self.tag, self.payload))

    def __repr__(self) -> str:
        return f"Variant({', '.join(map(repr, (self.tag, *self.payload)))})"


class Opaque:
    """A value of an abstract type, or an array of them. It can be passed back to the program."""

    __slots__ = ("_leaves", "_rank", "_type")

    def __init__(self, type: Abstract, rank: int, leaves: tuple[Any, ...]) -> None:
        self._type, self._rank, self._leaves = type, rank, leaves

    def __len__(self) -> int:
        if not self._rank:
            raise TypeError(f"{self!r} is not an array")
        return int(self._leaves[0].shape[0])

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int | slice) -> Opaque:
        rows = range(len(self))[index]
        leaves = tuple(leaf[index] for leaf in self._leaves)
        return Opaque(self._type, self._rank - isinstance(rows, int), leaves)

    def __repr__(self) -> str:
        shape = "".join(f"[{n}]" for n in self._leaves[0].shape[: self._rank])
        return f"<opaque {shape}{self._type.name}>"


def array_type(element: Data, rank: int) -> Data:
    for _ in range(rank):
        element = ArrayOf(element)
    return element


def peel(data: Data) -> tuple[Data, int]:
    """The innermost element type, and the number of dimensions around it."""
    rank = 0
    while isinstance(data, ArrayOf):
        data, rank = data.element, rank + 1
    return data, rank
