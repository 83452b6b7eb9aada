"""Launching a kernel on the CPU: its space is cut into chunks, which the thread pool runs."""

from __future__ import annotations

from arrc.codegen.closure import Closure
from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.plan import Planner, contains, joinable_axes
from arrc.codegen.cpu.schedule.widths import op_has
from arrc.codegen.cpu.schedule.work import work
from arrc.codegen.cpu.threads.chunks import ChainedScan, Partials, chained_types
from arrc.codegen.cpu.threads.scratch import confined_allocations
from arrc.codegen.cpu.threads.thread import Thread
from arrc.codegen.cpu.threads.thread_pool import LINE, Axis, Job, Piece
from arrc.codegen.emitter import NULL, conjunction
from arrc.codegen.host import Host
from arrc.codegen.llvm import BIT, POINTER, VOID, WORD, Code, Module, Operand, Value
from arrc.codegen.records import Record
from arrc.codegen.serial import run_serially
from arrc.codegen.strided import product
from arrc.codegen.unit import Caller, Unit
from arrc.ir import nodes as ir
from arrc.ir.analysis.cost import LONG_CALL_COST, weight
from arrc.ir.analysis.effects import Effect
from arrc.ir.traverse import bodies_of, free_vars
from arrc.ir.types import Const


class CpuHost(Host):
    def __init__(self, unit: Unit, module: Module) -> None:
        super().__init__(unit, module)
        self.planner = Planner(unit.function)
        self.confined = set(confined_allocations(unit.ownership, unit.function.body))
        if not (_repeats(unit.function.body) or unit.function.summary.recursive):
            # Code that runs once for each call is not worth the time to optimise it.
            self.code.attributes = "noinline optnone"

    def caller_of(self, callee: ir.Function) -> Caller:
        """Without kernels or traces, the code for a thread serves the host too."""
        is_plain = not (callee.summary.has_arrays or callee.summary.effects & Effect.PRINTS)
        return Caller.THREAD if is_plain else Caller.HOST

    def sibling(self, unit: Unit) -> CpuHost:
        return CpuHost(unit, self.code.module)

    def launch(self, statement: ir.Statement, op: ir.Parallel) -> None:
        if _is_tiny(op):
            run_serially(self, statement, op)
        else:
            _Kernel(self, statement, op).launch()


def _repeats(host: ir.Body) -> bool:
    """Whether host code has a loop, or merges copies of an array."""
    for op in (statement.op for statement in host.statements):
        if isinstance(op, ir.Parallel):
            if any(isinstance(o, (ir.Reduce, ir.Hist)) and o.into for o in op.outputs):
                return True
        elif isinstance(op, ir.Loop) or any(map(_repeats, bodies_of(op))):
            return True
    return False


def _is_tiny(op: ir.Parallel) -> bool:
    points = 1
    for size in op.space:
        points *= size.value if isinstance(size, Const) else tuning.INLINE_POINTS + 1
    is_long = contains(op.body, ir.Parallel, ir.Loop) or weight(op.body) >= LONG_CALL_COST
    return points <= tuning.INLINE_POINTS and not is_long


class _Kernel:
    """Emits one kernel's task, and the host code that launches it.

    The job's record ends with the addresses of the carry and the partial results, and the closure.
    """

    def __init__(self, host: CpuHost, statement: ir.Statement, op: ir.Parallel) -> None:
        self.host, self.statement, self.op = host, statement, op
        self.channels = list(op.channels(statement.results))
        self.copied = [c for c in self.channels if isinstance(c.output, (ir.Reduce, ir.Hist))]
        self.chained = chained_types(self.channels)
        self.closure = Closure(host, free_vars(statement))
        self.last_axis = Job.AXES + Axis.SIZE * (len(op.space) - 1)
        self.extras = self.last_axis + Axis.SIZE

    def copy_count(self, job: Record, output: ir.Output) -> Value:
        return job.get(Job.CHUNKS if isinstance(output, ir.Hist) else self.last_axis + Axis.PIECES)

    # The host's side

    def launch(self) -> None:
        host, code = self.host, self.host.code
        words = self.extras + 1 + len(self.copied) + len(self.closure.values)
        job = Record(code, code.stack(8 * words))
        header: list[Operand] = [
            self._task().address,
            host.status.address,
            bool(self.chained),
            1,
            0,
        ]
        for word, value in enumerate(header):
            job.set(word, value)
        self._cut(job)
        carry = self._carry()
        scratch, copies = self._copies(job)
        extras = (carry.address, *(each.data for each in copies), *self.closure.values)
        for word, value in enumerate(extras, self.extras):
            job.set(word, value)
        sizes = host.values(self.op.space[: -1 if op_has(self.op, ir.Reduce) else None])
        with code.when(conjunction([code.constant(BIT, 1), *(size > 0 for size in sizes)])):
            code.call("arr_fork", VOID, job.address)
        self._collect(job, scratch, copies)
        word = 1
        for channel in self.channels:
            if isinstance(channel.output, ir.Filter):
                host.held[channel.results[0]] = carry.get(word)
            word += len(chained_types([channel]))

    def _cut(self, job: Record) -> None:
        host, code = self.host, self.host.code
        sizes = host.values(self.op.space)
        plan = self.op.tile or host.planner.plan(self.statement)
        if not (isinstance(plan, ir.Tile) or plan.blocked):
            # The last index may run on into the next row, if that is the same address.
            joined = joinable_axes(self.op, host.unit.strided)
            sizes[-joined:] = [*[code.word(1)] * (joined - 1), product(code, sizes[-joined:])]
        wanted = code.word(1)
        if not self.op.sequential:
            share = code.max(
                code.min(work(host, self.op) / tuning.CHUNK_WORK, tuning.MAX_CHUNKS), 1
            )
            # Then a thread's share is the same part of an array in every kernel.
            wanted = code.power_of_two_within(code.cast("fptosi", share, WORD))
        for output in self.op.outputs:
            if isinstance(output, ir.Hist):
                per_bin = product(code, sizes) // (product(code, Partials.shape(host, output)) + 1)
                one_each = code.min(code.call("arr_threads", WORD), per_bin // 2)
                wanted = code.min(wanted, code.max(one_each, per_bin // tuning.POINTS_PER_BIN))
        granules = list(map(code.word, plan.granules))
        if isinstance(plan, ir.Tile) and plan.skinny:
            rows, columns = plan.skinny
            wide = code.word(tuning.FEW_ROWS_WIDTH)
            granules[columns] = code.select(sizes[rows] <= tuning.FEW_ROWS, wide, granules[columns])
        for axis, (size, granule) in enumerate(zip(sizes, granules), 1):
            if axis == len(sizes) and op_has(self.op, ir.Reduce, ir.Scan, ir.Filter):
                wanted = self._wanted_of_rows(job, size, wanted)
            wanted = code.call("arr_cut", WORD, job.address, size, granule, wanted)

    def _wanted_of_rows(self, job: Record, size: Value, wanted: Value) -> Value:
        """Into how many pieces to cut the axis along which an output carries something."""
        code, chunks = self.host.code, job.get(Job.CHUNKS)
        worthwhile = chunks < tuning.ENOUGH_CHUNKS
        if self.chained:
            # The carry holds the totals of one row.
            worthwhile &= chunks.eq(product(code, self.host.values(self.op.space[:-1])))
            if not op_has(self.op, ir.Hist):
                wanted = code.select(wanted > 1, code.max(wanted, size // tuning.CHAINED_POINTS), 1)
        return code.select(worthwhile, wanted, 1)

    def _carry(self) -> Record:
        code = self.host.code
        if not self.chained:
            return Record(code, NULL)
        carry = Record(code, code.stack(8 * (LINE + len(self.chained)), 64))
        for word in range(1 + len(self.chained)):
            carry.set(word, 0)
        return carry

    def _copies(self, job: Record) -> tuple[Value, list[Partials]]:
        """One buffer for all partial results. An array has none if a single chunk writes it."""
        host, code = self.host, self.host.code
        outputs = [o for o in self.op.outputs if isinstance(o, (ir.Reduce, ir.Hist))]
        if not outputs:
            return NULL, []
        ends = [code.word(0)]
        for output in outputs:
            count = self.copy_count(job, output)
            if output.into:
                count = code.select(count > 1, count, 0)
            ends.append(ends[-1] + count * sum(Partials.part_bytes(host, output), code.word(0)))
        scratch = code.call("malloc", POINTER, ends[-1] + 1)
        host.fail_if(scratch.eq(NULL), self.statement.span, ["out of memory"])
        return scratch, [
            Partials(host, o, code.offset(scratch, at)) for o, at in zip(outputs, ends)
        ]

    def _collect(self, job: Record, scratch: Value, copies: list[Partials]) -> None:
        host, code = self.host, self.host.code
        if not copies:
            host.poll()
            return
        abandon, host.abandon, onward = host.abandon, code.label(), code.label()
        host.poll()
        for channel, each in zip(self.copied, copies):
            count = self.copy_count(job, each.output)
            if each.output.into:
                with code.when(count > 1):
                    each.deliver(count)
            else:
                host.bind(channel.results, [host.read(view) for view in each.merge(count)])
        code.call("free", VOID, scratch)
        code.jump(onward)
        code.place(host.abandon)
        code.call("free", VOID, scratch)
        code.jump(abandon)
        code.place(onward)
        host.abandon = abandon

    # The threads' side

    def _task(self) -> Code:
        module = self.host.code.module
        name = f"kernel{len(self.host.unit.tables.kernels) - 1}"
        code = module.define(name, VOID, [POINTER, WORD, POINTER], "internal", "nounwind")
        job, chunk, sides = (
            Record(code, code.params[0]),
            code.params[1],
            Record(code, code.params[2]),
        )
        host, status = self.host, job.get(Job.STATUS, POINTER)
        thread = Thread(host.unit, host.planner, host.confined, code, status)
        types = [POINTER] * (1 + len(self.copied)) + [value.type for value in self.closure.values]
        extras = iter([job.get(word, type) for word, type in enumerate(types, self.extras)])
        carry, copy_data = Record(code, next(extras)), [next(extras) for _ in self.copied]
        self.closure.bind(thread, extras)
        starts = range(0, Piece.SIZE * len(self.op.space), Piece.SIZE)
        box = [(sides.get(at + Piece.START), sides.get(at + Piece.STOP)) for at in starts]
        piece = sides.get(starts[-1] + Piece.NUMBER)

        copies = []
        for channel, data in zip(self.copied, copy_data):
            assert isinstance(channel.output, (ir.Reduce, ir.Hist))
            copies.append(each := Partials(thread, channel.output, data))
            number = chunk if isinstance(each.output, ir.Hist) else piece
            each.redirect(number, self.copy_count(job, each.output) > 1)
        chain = ChainedScan(thread, self.statement, box, carry)
        chain.redirect_filters()
        thread.run(self.statement, box, streams=not self.chained)
        for channel, each in zip(self.copied, copies):
            if not each.output.into:
                for view, result in zip(each.views(piece), channel.results):
                    thread.write(view, thread.value(result))
        if self.chained:
            rows_are_cut = job.get(self.last_axis + Axis.PIECES) > 1
            with code.when(rows_are_cut | (box[-1][1] > 0) & op_has(self.op, ir.Filter)):
                chain.propagate(chunk)
        thread.end()
        return code
