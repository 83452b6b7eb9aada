"""Kernel selection: chooses the kind of kernel for each parallel operation.

Where the best kind depends on sizes, both are compiled and the host code tests the sizes at each
launch (multi-versioning):

    map (scan op z) rows    ->    if the rows are few and long: kernels/scan.py
                                  else:                         kernels/segmented.py
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from arrc.codegen.emitter import conjunction
from arrc.codegen.gpu.access_patterns import has_output
from arrc.codegen.gpu.arena import Arena
from arrc.codegen.gpu.kernels.matmul import fills_tiles, launch_matmul, match_matmul
from arrc.codegen.gpu.kernels.nested import launch_nested, suits_subwarps
from arrc.codegen.gpu.kernels.scan import launch_scan
from arrc.codegen.gpu.kernels.segmented import launch_segmented
from arrc.codegen.gpu.kernels.tile_sizes import tiling_for
from arrc.codegen.gpu.kernels.tiled import launch_tiled
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.tuning import FEW_SEGMENTS_SHARE, SHORT_SEGMENT, WARP
from arrc.codegen.llvm import Value
from arrc.codegen.serial import run_serially
from arrc.codegen.strided import product
from arrc.ir import nodes as ir


class GpuHost(DeviceHost):
    def launch(self, statement: ir.Statement, op: ir.Parallel) -> None:
        if not op.space:
            self._single_thread(statement, op)
        elif len(op.space) == 1:
            self._flat(statement, op)
        else:
            self._segmented(statement, op)

    def _single_thread(self, statement: ir.Statement, op: ir.Parallel) -> None:
        kernel, one = Kernel(self, statement, "one thread"), self.code.word(1)
        Arena(kernel, op).reserve(one, one)
        run_serially(kernel.thread, statement, op)
        kernel.launch(one, threads=1)

    def _flat(self, statement: ir.Statement, op: ir.Parallel) -> None:
        code, channels = self.code, list(op.channels(statement.results))
        kept = {c.results[0]: code.slot(0) for c in channels if isinstance(c.output, ir.Filter)}
        with code.either(self.value(op.space[0]) > 0) as when_empty:
            if has_output(op, ir.Scan, ir.Filter):
                for slot, count in zip(kept.values(), launch_scan(self, statement, op)):
                    slot.set(count)
            else:
                self._choose(statement, op)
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
            self._choose(statement, op)

    def _choose(self, statement: ir.Statement, op: ir.Parallel) -> None:
        """Launches the first kind of kernel that suits the operation and then its sizes."""
        code, (*sizes, length) = self.code, self.values(op.space)
        with ExitStack() as choices:

            def offer(suits: Value, launch: Callable[[], object]) -> None:
                otherwise = choices.enter_context(code.either(suits))
                launch()
                otherwise()

            if nest := match_matmul(op):
                offer(fills_tiles(self, nest), partial(launch_matmul, self, statement, nest))
            if tiling := tiling_for(self, op):
                offer(tiling.pays, partial(launch_tiled, self, statement, tiling))
            if has_output(op, ir.Scan):
                few = product(code, sizes) * (FEW_SEGMENTS_SHARE * WARP) < self.resident_threads
                offer(few & (length > SHORT_SEGMENT), partial(launch_scan, self, statement, op))
            (launch_nested if suits_subwarps(op) else launch_segmented)(self, statement, op)
