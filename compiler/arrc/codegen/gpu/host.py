"""Kernel selection: chooses the kind of kernel for each parallel operation.

Where the best kind depends on sizes, both are compiled and the host code tests the sizes at each
launch (multi-versioning):

    map (scan op z) rows    ->    if the rows are few and long: kernels/scan.py
                                  else:                         kernels/segmented.py
"""

from __future__ import annotations

from arrc.codegen.emitter import conjunction
from arrc.codegen.gpu.access_patterns import has_output
from arrc.codegen.gpu.arena import Arena
from arrc.codegen.gpu.kernels.matmul import fills_tiles, launch_matmul, match_matmul
from arrc.codegen.gpu.kernels.nested import launch_nested, suits_subwarps
from arrc.codegen.gpu.kernels.scan import launch_scan
from arrc.codegen.gpu.kernels.segmented import launch_segmented
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.tuning import FEW_SEGMENTS_SHARE, SHORT_SEGMENT, WARP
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
        kernel, one = Kernel(self, statement), self.code.word(1)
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
            few = product(code, sizes) * (FEW_SEGMENTS_SHARE * WARP) < self.resident_threads
            with code.either(few & (length > SHORT_SEGMENT)) as otherwise:
                launch_scan(self, statement, op)
                otherwise()
                launch_segmented(self, statement, op)

    def _without_prefixes(self, statement: ir.Statement, op: ir.Parallel) -> None:
        if suits_subwarps(op):
            launch_nested(self, statement, op)
        elif nest := match_matmul(op):
            with self.code.either(fills_tiles(self, nest)) as otherwise:
                launch_matmul(self, statement, nest)
                otherwise()
                launch_segmented(self, statement, op)
        else:
            launch_segmented(self, statement, op)
