"""Histogram privatisation: each block fills its own bins in shared memory, and merges them once.

    for each point:                     private = neutral
      atomic bins[k] op= value    ->    for each point of the block: atomic private[k] op= value
                                        for each k: atomic bins[k] op= private[k]

The host chooses this at the launch, if the bins fit and a block has more points than bins.
"""

from __future__ import annotations

from dataclasses import dataclass

from arrc.codegen.gpu.atomics import needs_lock
from arrc.codegen.gpu.launch import Kernel
from arrc.codegen.gpu.monoid import Values
from arrc.codegen.gpu.tuning import BLOCK
from arrc.codegen.llvm import INT, Value
from arrc.codegen.serial import if_inside
from arrc.codegen.strided import View, product, unravel
from arrc.ir import nodes as ir


@dataclass(frozen=True, slots=True)
class _PrivateBins:
    """A block's bins; `count` is zero if it has none. `locks` has a word per bin, if needed."""

    count: Value
    tables: list[View]
    locks: Value | None


class Histograms:
    """The histograms of one kernel, which launches about so many `blocks`."""

    def __init__(self, kernel: Kernel, op: ir.Parallel, blocks: Value) -> None:
        self.kernel, self.code = kernel, kernel.code
        self._copies: dict[ir.Hist, _PrivateBins] = {}
        for output in op.outputs:
            if isinstance(output, ir.Hist):
                points = product(kernel.host.code, kernel.host.values(op.space))
                self._copies[output] = self._start(output, points // blocks)
        if self._copies:
            kernel.machine.barrier()

    def _start(self, output: ir.Hist, points_per_block: Value) -> _PrivateBins:
        kernel, code, thread, host = self.kernel, self.code, self.kernel.thread, self.kernel.host
        bins = product(host.code, host.view(output.into[0]).shape)
        sizes = [array.scalar.size for array in output.into] + [4] * needs_lock(output)
        pays = (bins <= points_per_block) & kernel.fits_in_shared((bins + 16) * sum(sizes))
        count = host.code.select(pays, bins, 0)
        areas = [kernel.shared(count * size) for size in sizes]
        tables = [thread.dense(array, area) for array, area in zip(output.into, areas)]
        locks = areas[-1] if needs_lock(output) else None
        copy = _PrivateBins(kernel.capture(count), tables, locks)
        with code.count(kernel.thread_index, copy.count, BLOCK) as bin:
            for table, neutral in zip(tables, thread.values(output.neutral)):
                cell = code.offset(table.data, bin * table.element.size)
                thread.scalars.store(neutral, table.element, cell)
            if copy.locks is not None:
                code.store(code.constant(INT, 0), code.offset(copy.locks, bin, INT))
        return copy

    def update(self, output: ir.Hist, values: Values) -> None:
        code, thread, copy = self.code, self.kernel.thread, self._copies[output]
        position, lock = values[: output.rank], None
        with code.either(copy.count > 0) as otherwise:
            with if_inside(thread, output, position):
                if copy.locks is not None:
                    steps = (p * stride for p, stride in zip(position, copy.tables[0].strides))
                    lock = code.offset(copy.locks, sum(steps, code.word(0)), INT)
                cells = [table.at(code, *position).data for table in copy.tables]
                thread.atomics.combine(output, cells, values[output.rank :], lock)
            otherwise()
            thread.bin(output, values)

    def flush(self) -> None:
        code, thread = self.code, self.kernel.thread
        if self._copies:
            self.kernel.machine.barrier()
        for output, copy in self._copies.items():
            with code.count(self.kernel.thread_index, copy.count, BLOCK) as bin:
                position = unravel(bin, copy.tables[0].shape)
                values = [thread.read(table.at(code, *position)) for table in copy.tables]
                thread.bin(output, [*position, *values])
