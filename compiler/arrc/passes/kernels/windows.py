"""Delinearisation: a reduction over a flattened window becomes a nest over the window's axes.

    w = reshape image[i:i + k, j:j + k]              parallel (a < k)
    parallel (t < k * k) reduce w[t]         ->        reduce parallel (b < k)
                                                         reduce image[i + a, j + b]

Flattening a view with gaps would copy it at every point, and would hide its reads from tiling.
"""

from __future__ import annotations

from arrc.ir import nodes as ir
from arrc.ir.analysis.layout import strided_arrays
from arrc.ir.builder import Builder
from arrc.ir.traverse import walk
from arrc.passes.fuse.flattened import emit_nest, read_in_order
from arrc.passes.remarks import remark


class Windows:
    """`matrices` has, for each vector that is a flattened matrix, that matrix."""

    def __init__(self, function: ir.Function) -> None:
        self.matrices = {
            s.results[0]: s.op.array
            for s in walk(function.body)
            if isinstance(s.op, ir.Reshape) and (len(s.op.array.shape), len(s.op.shape)) == (2, 1)
        }
        self.strided = strided_arrays(function) if self.matrices else set()

    def emit_nest(self, builder: Builder, statement: ir.Statement, op: ir.Parallel) -> bool:
        """Emits the statement as a nest, if it is such a reduction."""
        if not self.strided or any(result.is_array for result in statement.results):
            return False
        read = read_in_order(op, self.matrices)
        if self.strided.isdisjoint(read.values()):
            return False
        remark("delinearisation", statement.span)
        emit_nest(builder, statement, op, read)
        return True
