"""Emulated kernels that count their own steps, accesses and atomics, for a profile.

The counting is added below the kernels, as their loads, stores, loops and branches are written, so
it measures the code that a card would run. Volatile accesses are left out: they are how threads
wait for each other, and their number depends on the order of warps.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from arrc.codegen.gpu.emulator.counters import mixed
from arrc.codegen.gpu.emulator.machine import Emulated, State
from arrc.codegen.llvm import BYTE, INT, POINTER, VOID, WORD, Code, Operand, Value, bits
from arrc.codegen.probes import Probe, Tally
from arrc.codegen.records import Record
from arrc.diagnostics import Span


class _CountingCode(Code):
    """Counts from `start` until `stop`. `row` is the tally of the line that is being written."""

    is_counting = False

    def start(self, tallies: Value, rows: int) -> None:
        self.row, self._tallies, self._rows = 1, tallies, rows
        self.steps: Counter[int] = Counter()  # Those of this basic block, for each row.
        self._iterations, self._places = [self.word(0)], 0
        self._own = Record(self, self.stack(8 * rows))
        self.call("memset", POINTER, self._own.address, self.constant(INT, 0), 8 * rows)
        self.is_counting = True

    def stop(self) -> None:
        """Adds this thread's steps to the tallies."""
        self.flush()
        self.is_counting = False
        lines = [self._own.get(row) for row in range(1, self._rows)]
        for row, steps in enumerate([sum(lines, self.word(0)), *lines]):
            tally = self._tally(row)
            tally.add(Tally.STEPS, steps)
            tally.set(Tally.LONGEST_THREAD, self.max(tally.get(Tally.LONGEST_THREAD), steps))
        self._tally(0).add(Tally.THREADS, 1)

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        former, self.is_counting = self.is_counting, False
        yield
        self.is_counting = former

    def _tally(self, row: int) -> Record:
        return Record(self, self.offset(self._tallies, row * Tally.SIZE, WORD))

    def _report(self, function: str, row: int, *args: Operand) -> None:
        self._places += 1
        who = self.params[0], self._tallies, self._tally(row).address
        self.call(function, VOID, *who, self._iterations[-1], self._places, *args)

    def flush(self) -> None:
        if self.is_counting and self._open:
            with self.uncounted():
                for row, steps in self.steps.items():
                    self._own.add(row, steps)
                    self._report("arr_count_steps", row, steps)
            self.steps.clear()

    def _count_access(self, pointer: Value, type: str, lanes: int, writes: bool) -> None:
        self.steps[self.row] += 1
        address, size = self.cast("ptrtoint", pointer, WORD), bits(type) * lanes // 8
        frame_bytes = self.call("llvm.coro.size.i64", WORD)
        self._report("arr_count_access", self.row, address, size, writes, frame_bytes)

    def count_atomic(self, pointer: Value, value: Value) -> None:
        if self.is_counting:
            self._count_access(pointer, value.type, 1, writes=True)
            with self.uncounted():
                self._tally(self.row).add(Tally.ATOMICS, 1)

    def load(self, type: str, pointer: Value, alignment: int = 0, volatile: bool = False) -> Value:
        value = super().load(type, pointer, alignment, volatile)
        if self.is_counting and not volatile and not self._is_emulators(pointer):
            self._count_access(pointer, type, value.lanes, writes=False)
        return value

    def store(
        self, value: Operand, pointer: Value, alignment: int = 0, volatile: bool = False
    ) -> None:
        super().store(value := self.operand(value), pointer, alignment, volatile)
        if self.is_counting and not volatile and not self._is_emulators(pointer):
            self._count_access(pointer, value.type, value.lanes, writes=True)

    def offset(self, pointer: Value, count: Operand, type: str = BYTE) -> Value:
        moved = super().offset(pointer, count, type)
        return _OfEmulator(moved.type, moved.ref, self) if self._is_emulators(pointer) else moved

    def _is_emulators(self, pointer: Value) -> bool:
        return isinstance(pointer, _OfEmulator) or any(pointer is p for p in self.params)

    def atomic(
        self, operation: str, pointer: Value, value: Value, order: str = "monotonic"
    ) -> Value:
        self.count_atomic(pointer, value)
        return super().atomic(operation, pointer, value, order)

    def swap_if(self, pointer: Value, old: Value, new: Value, order: str = "monotonic") -> Value:
        self.count_atomic(pointer, new)
        return super().swap_if(pointer, old, new, order)

    def end_block(self, terminator: str) -> None:
        self.flush()
        super().end_block(terminator)

    @contextmanager
    def forever(self, unroll: int = 1) -> Iterator[str]:
        """Lanes are taken to run together when they are in the same iteration of every loop."""
        if not self.is_counting:
            with super().forever(unroll) as done:
                yield done
            return
        iteration = self.slot(mixed(self._iterations[-1], 0))
        with super().forever(unroll) as done:
            self._iterations.append(iteration.get())
            iteration.set(self._iterations[-1] + 1)
            yield done
            self.flush()
            self._iterations.pop()


class _OfEmulator(Value):
    """An address in the emulator's own records."""

    __slots__ = ()


class Counting(Emulated):
    code: _CountingCode
    code_type = _CountingCode
    counts = True

    def start_counting(self, probe: Probe, tallies: Value) -> None:
        self._probe = probe
        self.code.start(tallies, len(probe.tallies))

    @contextmanager
    def charged_to(self, span: Span | None, steps: int = 0) -> Iterator[None]:
        code, outer = self.code, self.code.row
        code.row = self._probe.row(span) or outer
        if steps:
            code.steps[code.row] += steps
        yield
        code.row = outer

    def parameter(self, type: str) -> Value:
        with self.code.uncounted():
            return super().parameter(type)

    def add_float(self, pointer: Value, value: Value) -> None:
        self.code.count_atomic(pointer, value)
        with self.code.uncounted():
            super().add_float(pointer, value)

    def _wait(self, state: State) -> None:
        self.code.flush()
        super()._wait(state)

    def end(self, resident_blocks: int = 1) -> None:
        self.code.stop()
        super().end(resident_blocks)
