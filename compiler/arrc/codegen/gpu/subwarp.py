"""Subwarps: 1 to 32 adjacent lanes of a warp that work together, like CUDA's tiled partitions.

A segment of 8 points would leave most of a warp idle, so a warp takes four of them:

    lane of the warp       0 1 2 3 4 5 6 7 8 9 ...
    lane of the subwarp    0 1 2 3 4 5 6 7 0 1 ...
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

from arrc.codegen.gpu.machine import Machine
from arrc.codegen.gpu.tuning import WARP
from arrc.codegen.llvm import INT, WORD, Code, Value, bits


class Subwarp:
    """`size` is a power of two up to 32, often chosen at launch. `lane` counts from 0 within it."""

    def __init__(self, machine: Machine, size: Value) -> None:
        self.machine, self.size = machine, size
        self.code = code = machine.code
        self.is_single = size.known == 1
        if self.is_single:
            self.lane = code.word(0)
            return
        in_warp = code.resize(machine.thread_index() & WARP - 1, WORD)
        self.lane = in_warp & size - 1
        self._first = in_warp & -size
        self._mask = code.resize((code.word(1) << size) - 1 << self._first, INT)

    def share_mask(self, takes_part: Value) -> None:
        """Declares that those of the warp's subwarps that take part make the same shuffles.

        Then they share one mask, and the hardware serves them at once rather than in turn.
        """
        self._mask = self.machine.ballot(self.code.constant(INT, -1), takes_part)

    def if_several(self) -> AbstractContextManager[None]:
        return self.code.when(self.size > 1)

    def sync(self) -> None:
        if not self.is_single:
            with self.if_several():
                self.machine.sync_warp(self._mask)

    def ballot(self, condition: Value) -> Value:
        """A bit for each lane of the warp that is in this subwarp and meets the condition."""
        return self.machine.ballot(self._mask, condition) & self._mask

    def any(self, condition: Value) -> Value:
        if self.is_single:
            return condition
        found = self.code.slot(condition)
        with self.if_several():
            found.set(self.ballot(condition).ne(0))
        return found.get()

    def shuffle(self, values: Sequence[Value], lane: Value) -> list[Value]:
        """The `values` of another lane; undefined if there is no such lane."""
        source = self.code.resize(self._first + (lane & self.size - 1), INT)
        words = [self.machine.shuffle(self._mask, w, source) for w in to_words(self.code, values)]
        return from_words(self.code, words, values)


def to_words(code: Code, values: Sequence[Value]) -> list[Value]:
    """Scalars as 32-bit words."""
    words = []
    for value in values:
        raw = code.cast("bitcast", value, f"i{bits(value.type)}")
        words += [code.resize(raw >> shift, INT) for shift in range(0, bits(value.type), 32)]
    return words


def from_words(code: Code, words: Sequence[Value], like: Sequence[Value]) -> list[Value]:
    rest, values = iter(words), []
    for model in like:
        raw = code.resize(next(rest), f"i{bits(model.type)}")
        if bits(model.type) > 32:
            raw |= code.resize(next(rest), WORD) << 32
        values.append(code.cast("bitcast", raw, model.type))
    return values
