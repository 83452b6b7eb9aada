"""Imperfect nests: a subwarp takes each outer point, and its lanes share the parallel work inside.

    map (\\row -> let top = maximum row         all lanes reduce the row together
                 let k = f top                 each lane computes the same scalar
                 in map (\\x -> x * k) row)     each lane writes its part

This is Futhark's intra-block parallelism at the scale of a warp, so it needs no block barriers.
"""

from __future__ import annotations

from arrc.codegen.gpu.access_patterns import (
    calls_with_arrays,
    has_output,
    inner_operations,
    reads_rows,
)
from arrc.codegen.gpu.arena import Arena
from arrc.codegen.gpu.kernels.segmented import subwarp_size
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.subwarp import Subwarp
from arrc.codegen.gpu.tuning import BLOCK, OVERSUBSCRIPTION, POINTS_PER_LANE, WARP
from arrc.codegen.llvm import Value, ceil_div
from arrc.codegen.serial import accept
from arrc.codegen.strided import product, unravel
from arrc.ir import nodes as ir
from arrc.ir.types import Const


def suits_subwarps(op: ir.Parallel) -> bool:
    """Whether points are independent, and may hold enough parallel work to share."""
    if calls_with_arrays(op.body):
        return False  # Each lane would get arrays of its own.
    lengths = [inner.space[-1] for inner in inner_operations(op.body) if inner.space]
    short = all(isinstance(length, Const) and length.value < WARP for length in lengths)
    return not short and not has_output(op, ir.Reduce, ir.Scan, ir.Filter, ir.Hist)


def _subwarp_size(host: DeviceHost, op: ir.Parallel, points: Value) -> Value:
    """As many lanes as a row has work for. If lone threads coalesce, enough to fill the GPU."""
    code, inner = host.code, [each for each in inner_operations(op.body) if each.space]
    to_be_busy = host.resident_threads * OVERSUBSCRIPTION // points
    longest = code.word(0)
    for length in dict.fromkeys(each.space[-1] for each in inner):
        if isinstance(length, Const) or length in host.held:
            longest = code.max(longest, host.value(length) // POINTS_PER_LANE)
        else:
            longest = code.max(longest, to_be_busy)
    columns = {each.body.params[-1] for each in inner}
    writes_rows = any(has_output(each, ir.Map, ir.Scan) for each in inner)
    if writes_rows or reads_rows(op.body, op.body.params[-1], columns, host.held):
        return subwarp_size(code, longest)
    return subwarp_size(code, code.min(longest, to_be_busy))


def launch_nested(host: DeviceHost, statement: ir.Statement, op: ir.Parallel) -> None:
    points = product(host.code, host.values(op.space))
    size = _subwarp_size(host, op, points)
    blocks = ceil_div(points * size, BLOCK)

    kernel = Kernel(host, statement, "nested")
    code, thread = kernel.code, kernel.thread
    subwarp = Subwarp(kernel.machine, kernel.capture(size))
    launched = Arena(kernel, op, size).reserve(blocks, points * size)
    with kernel.each_block(blocks) as block:
        number = (block * BLOCK + kernel.thread_index) // subwarp.size
        with code.when(number < kernel.capture(points)), thread.as_lane_of(subwarp):
            point = unravel(number, thread.values(op.space))
            thread.apply(op.body, point)
            with code.when(subwarp.lane.eq(0)):
                for channel in op.channels(statement.results):
                    accept(thread, channel, point, [])
    kernel.launch(launched)
