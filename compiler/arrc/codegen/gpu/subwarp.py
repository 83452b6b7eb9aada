"""A few neighbouring lanes of a warp that work together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from arrc.codegen.gpu.machine import WARP, Machine
from arrc.codegen.llvm import INT, WORD, Code, Value, bits


class Team:
    """`size` is a power of two up to a warp, often chosen at the launch. `rank` is in the team."""

    def __init__(self, machine: Machine, size: Value) -> None:
        self.machine, self.size = machine, size
        self.code = code = machine.code
        self.is_single = size.known == 1
        if self.is_single:
            self.rank = code.word(0)
            return
        lane = code.resize(machine.thread_index() & WARP - 1, WORD)
        self.rank = lane & size - 1
        self._first = lane & -size
        self._mask = code.resize((code.word(1) << size) - 1 << self._first, INT)

    def in_step_with(self, takes_part: Value) -> None:
        """Declares that the warp's teams that take part will all make the same exchanges.

        Then they share one mask, and the hardware serves them at once rather than in turn.
        """
        self._mask = self.machine.ballot(self.code.constant(INT, -1), takes_part)

    @contextmanager
    def if_several(self) -> Iterator[None]:
        with self.code.when(self.size > 1):
            yield

    def sync(self) -> None:
        if not self.is_single:
            with self.if_several():
                self.machine.sync_warp(self._mask)

    def votes(self, condition: Value) -> Value:
        """A bit for each lane of the warp that is in this team and meets the condition."""
        return self.machine.ballot(self._mask, condition) & self._mask

    def any(self, condition: Value) -> Value:
        if self.is_single:
            return condition
        found = self.code.slot(condition)
        with self.if_several():
            found.set(self.votes(condition).ne(0))
        return found.get()

    def fetch(self, values: Sequence[Value], rank: Value) -> list[Value]:
        """The `values` of another member; rubbish if there is none of that rank."""
        lane = self.code.resize(self._first + (rank & self.size - 1), INT)
        words = [self.machine.shuffle(self._mask, w, lane) for w in to_words(self.code, values)]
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
