"""Block and register tiling of reductions shaped like a matrix product, with any body and operator.

    c[i, j] = reduce op z (for k: f(a[i, k], b[k, j]))

The last three axes are the rows, the columns and the depth. A block takes a square of results, and
each thread a small square of those in registers, so that each element that is loaded serves many
results. Slices of the operands pass through shared memory, and the next slice is prefetched while
the current one is in use.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product as pairs

from arrc.codegen.gpu import tuning
from arrc.codegen.gpu.access_patterns import prefetchable_reads, unrolled_size
from arrc.codegen.gpu.coarsening import without_reads
from arrc.codegen.gpu.launch import DeviceHost, Kernel
from arrc.codegen.gpu.monoid import Monoid, Values, Variables
from arrc.codegen.llvm import INT, WORD, Value, ceil_div, vector
from arrc.codegen.scalars import memory_type
from arrc.codegen.strided import product, unravel
from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import may_stop
from arrc.ir.types import Var

BLOCK, SIDE, DEPTH, RUN = tuning.BLOCK, tuning.MATMUL_SIDE, tuning.MATMUL_DEPTH, tuning.MATMUL_RUN


@dataclass(frozen=True, slots=True)
class Matmul:
    """`left` are the reads that all columns share, and `right` those that all rows do."""

    op: ir.Parallel
    left: dict[Var, ir.Index]
    right: dict[Var, ir.Index]
    per_thread: int

    @property
    def tile(self) -> int:
        return SIDE * self.per_thread


def match_matmul(op: ir.Parallel) -> Matmul | None:
    size = unrolled_size(op)
    reduces = all(isinstance(output, ir.Reduce) for output in op.outputs)
    if len(op.space) < 3 or not reduces or size is None or size > tuning.MATMUL_LARGEST_BODY:
        return None
    row, column, _ = op.body.params[-3:]
    reads = prefetchable_reads(op)
    left = {var: read for var, read in reads.items() if column not in read.subscripts}
    right = {v: read for v, read in reads.items() if v not in left and row not in read.subscripts}
    if not left or not right or len(left) + len(right) > tuning.MATMUL_MOST_OPERANDS:
        return None
    if any(map(may_stop, op.body.statements)):
        return None
    words = sum(1 + (atom.scalar.size > 4) for atom in (*left, *right, *op.body.results))
    return Matmul(op, left, right, 2 * RUN if words <= 3 and size <= 8 else RUN)


def tile_count(host: DeviceHost, nest: Matmul) -> Value:
    *batch, rows, columns, _ = host.values(nest.op.space)
    return product(host.code, batch) * ceil_div(rows, nest.tile) * ceil_div(columns, nest.tile)


def fills_tiles(host: DeviceHost, nest: Matmul) -> Value:
    """Whether the sizes make enough tiles, and those mostly full."""
    rows, columns, depth = host.values(nest.op.space[-3:])
    wide = host.code.min(rows, columns) > nest.tile // 4
    return wide & (depth > 0) & (tile_count(host, nest) * 8 >= host.processors)


class _Operand:
    """One read's slice, of DEPTH by `tile` elements, along the rows or the columns (`axis`)."""

    def __init__(self, kernel: Kernel, nest: Matmul, read: ir.Index, axis: int) -> None:
        self.kernel, self.code = kernel, kernel.code
        self.nest, self.read, self.axis = nest, read, axis
        self._span = next(s.span for s in nest.op.body.statements if s.op is read)
        self.type, self.size = memory_type(read.array.scalar), read.array.scalar.size
        self._pitch = nest.tile + RUN
        self._shared = kernel.shared(DEPTH * self._pitch * self.size)
        steps = range(DEPTH * nest.tile // BLOCK)
        self._fetched = [self.code.empty_slot(self.type) for _ in steps]
        thread = kernel.thread_index
        depth_axis = read.subscripts.index(nest.op.body.params[-1])
        if kernel.thread.view(read.array).strides[depth_axis].known == 1:
            self._cells = [(thread % DEPTH, thread // DEPTH + BLOCK // DEPTH * k) for k in steps]
        else:
            apart = BLOCK // nest.tile
            self._cells = [(thread // nest.tile + apart * k, thread % nest.tile) for k in steps]

    def _address(self, depth: Value, offset: Value) -> Value:
        return self.code.offset(self._shared, depth * self._pitch + offset, self.type)

    def fetch(self, corner: Values, start: Value) -> None:
        """Reads this thread's part into registers. Past an edge it repeats the edge."""
        code, thread, op = self.code, self.kernel.thread, self.nest.op
        sizes = thread.values(op.space)
        for slot, (depth, offset) in zip(self._fetched, self._cells):
            point = [*corner, code.min(start + depth, sizes[-1] - 1)]
            point[self.axis] = code.min(point[self.axis] + offset, sizes[self.axis] - 1)
            thread.bind(op.body.params, point)
            element = thread.subscript(thread.view(self.read.array), self.read.subscripts, None)
            with self.kernel.machine.charged_to(self._span):
                slot.set(code.load(self.type, element.data))

    def share(self) -> None:
        for slot, cell in zip(self._fetched, self._cells):
            self.code.store(slot.get(), self._address(*cell))

    def elements(self, depth: Value, offsets: Values) -> list[Value]:
        code, scalars, found = self.code, self.kernel.thread.scalars, []
        for offset in offsets[::RUN]:
            address = self._address(depth, offset)
            run = code.load(vector(self.type, RUN), address, min(16, RUN * self.size))
            found += [code.extract(run, k) for k in range(RUN)]
        return [scalars.from_memory(raw, self.read.array.scalar) for raw in found]


def launch_matmul(host: DeviceHost, statement: ir.Statement, nest: Matmul) -> None:
    op, tiles, kernel = nest.op, tile_count(host, nest), Kernel(host, statement, "product")
    code, thread, reads = kernel.code, kernel.thread, nest.left | nest.right
    monoid = Monoid(thread, thread.attempt, list(op.channels(statement.results)))
    body = without_reads(op.body, op.body.params, reads)
    left = [_Operand(kernel, nest, read, -3) for read in nest.left.values()]
    right = [_Operand(kernel, nest, read, -2) for read in nest.right.values()]
    *batch, rows, columns, depth = thread.values(op.space)
    down, across = (
        [own * RUN + k // RUN * SIDE * RUN + k % RUN for k in range(nest.per_thread)]
        for own in (kernel.thread_index // SIDE, kernel.thread_index % SIDE)
    )
    cells = list(pairs(range(nest.per_thread), repeat=2))

    with kernel.each_block(tiles) as number:
        grid = [*batch, ceil_div(rows, nest.tile), ceil_div(columns, nest.tile)]
        *outer, top, first = unravel(number, grid)
        corner = [*outer, top := top * nest.tile, first := first * nest.tile]
        totals = [Variables(code, monoid.neutral) for _ in cells]
        for operand in left + right:
            operand.fetch(corner, code.word(0))
        with code.count(0, depth, DEPTH) as start:
            kernel.machine.barrier()
            for operand in left + right:
                operand.share()
            kernel.machine.barrier()
            for operand in left + right:
                operand.fetch(corner, start + DEPTH)
            steps = code.resize(code.min(depth - start, DEPTH), INT)
            with code.count(0, steps, unroll=tuning.MATMUL_UNROLL) as short_step:
                step = code.resize(short_step, WORD)
                of_row = list(zip(*(operand.elements(step, down) for operand in left)))
                of_column = list(zip(*(operand.elements(step, across) for operand in right)))
                for total, (i, j) in zip(totals, cells):
                    row, column = code.min(top + down[i], rows - 1), first + across[j]
                    point = [*outer, row, code.min(column, columns - 1), start + step]
                    results = thread.apply(body, [*point, *of_row[i], *of_column[j]])
                    total.set(monoid.combine(total.get(), results))
        for k, (i, j) in list(enumerate(cells))[::RUN]:
            with code.when((row := top + down[i]) < rows):
                run = [total.get() for total in totals[k : k + RUN]]
                _store_run(kernel, op, [*outer, row], first + across[j], run)
    kernel.launch(tiles, resident_blocks=tuning.MATMUL_RESIDENT_BLOCKS)


def _store_run(
    kernel: Kernel, op: ir.Parallel, row: Values, column: Value, totals: Sequence[Values]
) -> None:
    """Writes the results for consecutive columns, in vectors if they all exist and are aligned."""
    code, thread = kernel.code, kernel.thread
    columns = thread.value(op.space[-2])
    for array, values in zip((a for output in op.outputs for a in output.into), zip(*totals)):
        view, size = thread.view(array).at(code, *row), array.scalar.size
        raw = [thread.scalars.to_memory(value, array.scalar) for value in values]
        lanes = min(RUN, tuning.WIDEST_ACCESS // size)
        is_aligned = (code.cast("ptrtoint", view.data, WORD) & lanes * size - 1).eq(0)
        is_wide = is_aligned & (column + RUN <= columns) & (view.strides[0].known == 1)
        with code.either(is_wide) as otherwise:
            for k in range(0, RUN, lanes):
                address = view.at(code, column + k).data
                code.store(code.pack(raw[k : k + lanes]), address, lanes * size)
            otherwise()
            for k, value in enumerate(raw):
                with code.when(column + k < columns):
                    code.store(value, view.at(code, column + k).data)
