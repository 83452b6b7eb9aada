"""Imperfect nests: a team runs each point in step, and shares the parallel work inside it."""

from __future__ import annotations

from arrc.codegen.gpu.access_patterns import has_output, inner_operations, reads_rows
from arrc.codegen.gpu.arena import Arena
from arrc.codegen.gpu.kernels.segmented import team_size
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.machine import BLOCK, WARP
from arrc.codegen.gpu.subwarp import Team
from arrc.codegen.llvm import Value, ceil_div
from arrc.codegen.serial import accept
from arrc.codegen.strided import product, unravel
from arrc.ir import nodes as ir
from arrc.ir.types import Const

POINTS_PER_MEMBER = 4


def suits_teams(op: ir.Parallel) -> bool:
    """Whether points are independent, and may hold enough parallel work to share."""
    lengths = [inner.space[-1] for inner in inner_operations(op.body) if inner.space]
    short = all(isinstance(length, Const) and length.value < WARP for length in lengths)
    return not short and not has_output(op, ir.Reduce, ir.Scan, ir.Filter, ir.Hist)


def _team_size(host: DeviceHost, op: ir.Parallel, points: Value) -> Value:
    """As many members as the rows have work for; but if threads do as well, enough to be busy."""
    code, inner = host.code, [each for each in inner_operations(op.body) if each.space]
    to_be_busy = host.resident_threads * 2 // points
    longest = code.word(0)
    for length in dict.fromkeys(each.space[-1] for each in inner):
        if isinstance(length, Const) or length in host.held:
            longest = code.max(longest, host.value(length) // POINTS_PER_MEMBER)
        else:
            longest = code.max(longest, to_be_busy)
    columns = {each.body.params[-1] for each in inner}
    writes_rows = any(has_output(each, ir.Map, ir.Scan) for each in inner)
    if writes_rows or reads_rows(op.body, op.body.params[-1], columns, host.held):
        return team_size(code, longest)
    return team_size(code, code.min(longest, to_be_busy))


def launch_nest(host: DeviceHost, statement: ir.Statement, op: ir.Parallel) -> None:
    points = product(host.code, host.values(op.space))
    size = _team_size(host, op, points)
    blocks = ceil_div(points * size, BLOCK)

    kernel = Kernel(host, statement)
    code, thread = kernel.code, kernel.thread
    team = Team(kernel.machine, kernel.take(size))
    launched = Arena(kernel, op, size).provide(blocks, points * size)
    with kernel.each_block(blocks) as block:
        number = (block * BLOCK + kernel.thread_index) // team.size
        with code.when(number < kernel.take(points)), thread.as_member_of(team):
            point = unravel(number, thread.values(op.space))
            thread.apply(op.body, point)
            with code.when(team.rank.eq(0)):
                for channel in op.channels(statement.results):
                    accept(thread, channel, point, [])
    kernel.launch(launched)
