"""Vectors, and the masks that say which of their lanes count."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

from arrc.codegen.cpu.target import target
from arrc.codegen.llvm import BIT, BYTE, INT, WORD, Code, Value, bits, split, vector


@dataclass(frozen=True, slots=True)
class Ramp:
    """The integers `base`, `base + step`, ...: a vector that scalar arithmetic keeps track of."""

    base: Value
    step: Value


LaneValue: TypeAlias = Value | Ramp
"""What each lane holds. A scalar is the same in all of them."""


class _MaskBits(Value):
    """The signs of `source`, as bits."""

    __slots__ = ("source",)

    def __init__(self, source: Value) -> None:
        signs = source < 0
        super().__init__(signs.type, signs.ref, signs.code)
        self.source = source


def is_uniform(value: LaneValue) -> bool:
    return isinstance(value, Value) and value.lanes == 1


def numbers(code: Code, element: str, values: Iterable[int]) -> Value:
    items = [f"{element} {value}" for value in values]
    return Value(f"<{len(items)} x {element}>", f"<{', '.join(items)}>", code)


def shuffle(code: Code, picks: Sequence[int], left: Value, right: Value | None = None) -> Value:
    """The lanes `picks` of `left` followed by `right`."""
    if len(picks) == 1:
        return code.extract(left, picks[0])
    second = f"{left.type} undef" if right is None else right
    type = vector(split(left.type)[0], len(picks))
    return code.emit(type, f"shufflevector {left}, {second}, {numbers(code, INT, picks)}")


def pieces(code: Code, value: Value, lanes: int) -> list[Value]:
    if value.lanes <= lanes:
        return [value]
    return [shuffle(code, range(at, at + lanes), value) for at in range(0, value.lanes, lanes)]


def bit_set(code: Code, truths: Value) -> Value:
    """A word with a bit for each lane."""
    return code.resize(code.cast("bitcast", truths, f"i{truths.lanes}"), WORD)


def lowest_bit(code: Code, word: Value) -> Value:
    return code.call("llvm.cttz.i64", WORD, word, code.constant(BIT, 1))


def spill(code: Code, value: Value) -> Value:
    """The address of a copy of a vector in memory."""
    address = code.stack(value.lanes * bits(value.type) // 8, 32)
    code.store(value, address)
    return address


@dataclass(frozen=True, slots=True)
class Lanes:
    """`count` lanes, of which at least one is active: all, unless there is a `mask`.

    Without mask registers, LLVM packs a vector of bits that outlives its basic body, and unpacks
    it at each use. So such vectors are kept in the signs of integers of `width` bits.
    """

    code: Code
    count: int
    width: int
    mask: Value | None = None

    @property
    def truth_type(self) -> str:
        return vector(BIT if target().has_mask_registers else f"i{self.width}", self.count)

    def to_mask(self, truths: Value) -> Value:
        if isinstance(truths, _MaskBits):
            return truths.source
        return self.vector(self.code.cast("sext", truths, truths.like(split(self.truth_type)[0])))

    def from_mask(self, as_mask: Value) -> Value:
        return as_mask if split(as_mask.type)[0] == BIT else _MaskBits(as_mask)

    def vector(self, value: LaneValue) -> Value:
        if isinstance(value, Ramp):
            return numbers(self.code, value.base.type, range(self.count)) * value.step + value.base
        return value if value.lanes > 1 else self.code.splat(value, self.count)

    def first(self, count: Value) -> Lanes:
        """The first `count` lanes, or all if there are fewer."""
        code, element = self.code, f"i{self.width}"
        limit = code.resize(code.min(count, self.count), element)
        return replace(self, mask=self.to_mask(numbers(code, element, range(self.count)) < limit))

    def where(self, truths: Value) -> Lanes:
        """The active lanes in which `truths` holds, of which there may not be `any`."""
        as_mask = self.to_mask(truths)
        return replace(self, mask=as_mask if self.mask is None else self.mask & as_mask)

    def active(self) -> Value:
        if self.mask is None:
            return self.code.constant(vector(BIT, self.count), 1)
        return self.from_mask(self.mask)

    def as_mask(self) -> Value:
        return self.code.constant(self.truth_type, -1) if self.mask is None else self.mask

    def any(self) -> Value:
        return self.code.any(self._joined(Value.__or__))

    def all(self) -> Value:
        truths = self._joined(Value.__and__)
        return bit_set(self.code, truths).eq((1 << truths.lanes) - 1)

    def _joined(self, join: Callable[[Value, Value], Value]) -> Value:
        registers = pieces(self.code, self.as_mask(), target().lanes(self.width))
        return self.from_mask(reduce(join, registers))

    def ends(self) -> tuple[Value, Value]:
        """The numbers of the first and the last active lane."""
        code = self.code
        if self.mask is None:
            return code.word(0), code.word(self.count - 1)
        word = bit_set(code, self.active())
        return lowest_bit(code, word), 63 - code.call(
            "llvm.ctlz.i64", WORD, word, code.constant(BIT, 1)
        )

    def blend(self, new: Value, old: Value) -> Value:
        return new if self.mask is None else self.code.select(self.active(), new, old)

    @contextmanager
    def each(self, values: Sequence[LaneValue]) -> Iterator[tuple[Value, list[Value]]]:
        """A loop over the active lanes, which yields a lane's number and its share of `values`."""
        code, readers = self.code, [self.reader(value) for value in values]
        if self.mask is None:
            with code.count(0, self.count) as lane:
                yield lane, [read(lane) for read in readers]
            return
        left = code.slot(bit_set(code, self.active()))
        with code.forever() as done:
            word = left.get()
            code.jump_if(word.eq(0), done)
            left.set(word & word - 1)
            lane = lowest_bit(code, word)
            yield lane, [read(lane) for read in readers]

    def reader(self, value: LaneValue) -> Callable[[Value], Value]:
        """A function that gives the value in a lane whose number is only known at run time."""
        code = self.code
        if isinstance(value, Ramp):
            return lambda lane: value.base + code.resize(lane, value.base.type) * value.step
        if value.lanes == 1:
            return lambda _: value
        element = split(value.type)[0]
        if element == BIT:
            word = bit_set(code, value)
            return lambda lane: code.resize(word >> lane, BIT)
        address = spill(code, value)
        return lambda lane: code.load(element, code.offset(address, lane, element))

    def one_by_one(
        self,
        function: Callable[..., Sequence[Value]],
        values: Sequence[LaneValue],
        otherwise: Sequence[Value],
    ) -> list[Value]:
        """Applies scalar code to each active lane; the other lanes get what `otherwise` holds."""
        code = self.code
        stored = [code.resize(v, BYTE) if split(v.type)[0] == BIT else v for v in otherwise]
        addresses = [spill(code, value) for value in stored]
        with self.each(values) as (lane, scalars):
            for address, result in zip(addresses, function(*scalars)):
                cell = code.resize(result, BYTE) if result.type == BIT else result
                code.store(cell, code.offset(address, lane, cell.type))
        loaded = [code.load(value.type, address) for value, address in zip(stored, addresses)]
        return [v if v.type == like.type else v.ne(0) for v, like in zip(loaded, otherwise)]
