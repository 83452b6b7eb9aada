"""Chooses the kernel for each parallel operation."""

from __future__ import annotations

from arrc.codegen.emitter import conjunction
from arrc.codegen.gpu.access_patterns import has_output
from arrc.codegen.gpu.arena import Arena
from arrc.codegen.gpu.kernels.matmul import as_product, fills_tiles, launch_product
from arrc.codegen.gpu.kernels.nested import launch_nest, suits_teams
from arrc.codegen.gpu.kernels.scan import launch_lookback
from arrc.codegen.gpu.kernels.segmented import launch_segments
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.machine import WARP
from arrc.codegen.serial import run_serially
from arrc.codegen.strided import product
from arrc.ir import nodes as ir

# A warp scans a segment of this length about as soon as a block could.
SHORT_SEGMENT = 2048


class GpuHost(DeviceHost):
    def launch(self, statement: ir.Statement, op: ir.Parallel) -> None:
        if not op.space:
            self._single_thread(statement, op)
        elif len(op.space) == 1:
            self._flat(statement, op)
        else:
            self._segmented(statement, op)

    def _single_thread(self, statement: ir.Statement, op: ir.Parallel) -> None:
        kernel, one = Kernel(self, statement), self.code.word(1)
        Arena(kernel, op).provide(one, one)
        run_serially(kernel.thread, statement, op)
        kernel.launch(one, threads=1)

    def _flat(self, statement: ir.Statement, op: ir.Parallel) -> None:
        code, channels = self.code, list(op.channels(statement.results))
        kept = {c.results[0]: code.slot(0) for c in channels if isinstance(c.output, ir.Filter)}
        with code.either(self.value(op.space[0]) > 0) as when_empty:
            if has_output(op, ir.Scan, ir.Filter):
                for slot, count in zip(kept.values(), launch_lookback(self, statement, op)):
                    slot.set(count)
            else:
                self._without_prefixes(statement, op)
            when_empty()
            for output in op.outputs:
                if isinstance(output, ir.Reduce):
                    for array, neutral in zip(output.into, output.neutral):
                        self.write(self.view(array), self.value(neutral))
        self.bind(list(kept), [slot.get() for slot in kept.values()])

    def _segmented(self, statement: ir.Statement, op: ir.Parallel) -> None:
        code, (*sizes, length) = self.code, self.values(op.space)
        needed = sizes if has_output(op, ir.Reduce) else [*sizes, length]
        with code.when(conjunction([size > 0 for size in needed])):
            if not has_output(op, ir.Scan):
                self._without_prefixes(statement, op)
                return
            few = product(code, sizes) * (4 * WARP) < self.resident_threads
            with code.either(few & (length > SHORT_SEGMENT)) as otherwise:
                launch_lookback(self, statement, op)
                otherwise()
                launch_segments(self, statement, op)

    def _without_prefixes(self, statement: ir.Statement, op: ir.Parallel) -> None:
        if suits_teams(op):
            launch_nest(self, statement, op)
        elif nest := as_product(op):
            with self.code.either(fills_tiles(self, nest)) as otherwise:
                launch_product(self, statement, nest)
                otherwise()
                launch_segments(self, statement, op)
        else:
            launch_segments(self, statement, op)
