"""Kernel launches: writes one kernel, and side by side the host code that launches it.

kernel = Kernel(host, statement, kind)  # a new function in the device's module
n = kernel.capture(size)                # a host value becomes one of its parameters
with kernel.each_block(blocks): ...     # its code
kernel.launch(blocks)                   # the host's call of cuLaunchKernel
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from arrc.codegen.calling import linked
from arrc.codegen.closure import Closure
from arrc.codegen.emitter import NULL
from arrc.codegen.gpu.machine import Machine
from arrc.codegen.gpu.thread import Thread
from arrc.codegen.gpu.tuning import BLOCK, MAX_BLOCKS, SHARED_BYTES, THREADS_PER_PROCESSOR
from arrc.codegen.host import Host
from arrc.codegen.llvm import BIT, BYTE, INT, POINTER, WORD, Module, Operand, Value
from arrc.codegen.probes import timed
from arrc.codegen.records import Call, Cause, Device, Record, Status
from arrc.codegen.strided import View
from arrc.codegen.unit import Unit
from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.traverse import free_vars
from arrc.ir.types import I64


class DeviceHost(Host):
    """Host code whose arrays are on a device. `kernels` names those in `device_module`."""

    def __init__(self, unit: Unit, module: Module, machine: type[Machine]) -> None:
        super().__init__(unit, module)
        self.machine, self.device_module = machine, machine.new_module()
        self.kernels: list[str] = []
        self.device = self.record.inner(Call.DEVICE)
        self.processors = self.device.get(Device.PROCESSORS)
        self.resident_threads = self.processors * THREADS_PER_PROCESSOR

    def sibling(self, unit: Unit) -> DeviceHost:
        other = type(self)(unit, self.code.module, self.machine)
        other.device_module, other.kernels = self.device_module, self.kernels
        return other

    def kernel_handle(self, number: int) -> Value:
        code = self.code
        if not self.given:
            return self.record.inner(Call.KERNELS).get(number, POINTER)
        return Record(code, linked(code, self.unit.link(None))).get(number, POINTER)

    def profiled(self, statement: ir.Statement) -> AbstractContextManager[None]:
        """Each `Kernel` has a probe of its own instead."""
        return nullcontext()

    def call_driver(self, function: Device, *args: Operand) -> None:
        """Calls the driver, and gives up if that or anything else has failed."""
        error = self.code.call(self.device.get(function, POINTER), INT, *args)
        stop = self.code.call("arr_check_device", BIT, self.record.address, error)
        self.code.jump_if(stop, self.abandon, rarely=True)

    def wait(self) -> None:
        """Waits for the kernels. One may hold the check that makes the host's next access safe."""
        stop = self.code.call("arr_wait", BIT, self.record.address)
        self.code.jump_if(stop, self.abandon, rarely=True)

    def read(self, element: View) -> Value:
        buffer = self.code.stack(8)
        self.wait()
        self.call_driver(Device.READ, buffer, element.data, element.element.size)
        self.record.add(Call.DEVICE_READS, 1)
        return self.scalars.load(element.element, buffer)

    def write(self, element: View, value: Value) -> None:
        buffer = self.code.stack(8)
        self.scalars.store(value, element.element, buffer)
        self.wait()
        self.call_driver(Device.WRITE, element.data, buffer, element.element.size)

    def trace(self, op: ir.Trace) -> None:
        self.wait()
        super().trace(op)

    def scratch(self, size: Value, span: Span | None) -> Value:
        """Device memory that the next kernel may use as it likes. Later kernels reuse it."""
        with self.code.when(size > self.device.get(Device.SCRATCH_BYTES), rarely=True):
            self.call_python(self.device.get(Device.GROW_SCRATCH, POINTER), size)
            needs, more = "out of memory: a kernel needs ", " or more bytes to work in"
            no_room = size > self.device.get(Device.SCRATCH_BYTES)
            self.fail_if(no_room, span, [needs, (I64, size), more])
        return self.device.get(Device.SCRATCH, POINTER)


@dataclass(frozen=True, slots=True)
class Region:
    """A part of the scratch memory: its offset for the host, and its address for the kernel."""

    offset: Value
    address: Value


class Kernel:
    """`code` is the kernel's, and `host.code` the host's; `capture` passes a value between them."""

    def __init__(self, host: DeviceHost, statement: ir.Statement, kind: str) -> None:
        self.host, self.span = host, statement.span
        self._number = len(host.kernels)
        host.kernels.append(f"kernel{self._number}")
        self.machine = machine = host.machine(host.device_module, host.kernels[-1])
        self.code = code = machine.code
        self._arguments = [NULL]
        self._scratch = machine.parameter(POINTER)
        self._scratch_bytes = self._shared_bytes = host.code.word(0)
        self._cleared: list[tuple[Value, Value]] = []
        self.thread = Thread(host.unit, machine, self.of_device)
        closure = Closure(host, free_vars(statement))
        closure.bind(self.thread, map(self.capture, closure.values))
        self.thread_index = code.resize(machine.thread_index(), WORD)
        self.block_index = code.resize(machine.block_index(), WORD)
        self.is_first_thread = self.thread_index.eq(0)
        self._tally: Record | None = None
        if host.unit.is_profiled:
            probe, self._tally = host.probe(statement, kind)
            if machine.counts:
                machine.start_counting(probe, self.capture(self._tally.address))
        self._skip_if_stopped()

    def _skip_if_stopped(self) -> None:
        """After a failure, arrays hold undefined values, which no kernel may use as indices."""
        code, stopped = self.code, self.code.slot(self.code.constant(BIT, 0))
        with code.when(self.is_first_thread):
            stopped.set(self.thread.status.get(Status.CAUSE, volatile=True).ne(Cause.NONE))
        code.jump_if(self.machine.any_in_block(stopped.get()), self.thread.abandon, rarely=True)

    def capture(self, value: Value) -> Value:
        """A value of the host's as the kernel sees it: a new parameter, or a constant."""
        if value.known is not None:
            return self.code.constant(value.type, value.known)
        if value.type == BIT:
            return self.capture(self.host.code.resize(value, BYTE)).ne(0)
        self._arguments.append(value)
        return self.machine.parameter(value.type)

    def of_device(self, word: Device) -> Value:
        return self.capture(self.host.device.get(word, POINTER))

    def shared(self, size: Operand) -> Value:
        """The address of so many bytes of the block's shared memory."""
        start, self._shared_bytes = self._shared_bytes, _aligned(self._shared_bytes + size)
        return self.code.offset(self.machine.shared_memory(), self.capture(start))

    def fits_in_shared(self, size: Value) -> Value:
        """For the host: whether there is still room for so many bytes."""
        return size <= SHARED_BYTES - self._shared_bytes

    def scratch(self, size: Value, cleared: bool = False) -> Region:
        start, self._scratch_bytes = self._scratch_bytes, _aligned(self._scratch_bytes + size)
        if cleared:
            self._cleared.append((start, size))
        return Region(start, self.code.offset(self._scratch, self.capture(start)))

    def each_block(self, count: Value) -> AbstractContextManager[Value]:
        """A grid-stride loop: the blocks that were launched share `count` blocks' worth of work."""
        launched = self.code.resize(self.machine.block_count(), WORD)
        return self.code.count(self.block_index, self.capture(count), launched)

    def is_last_block(self, group: Value, blocks: Value) -> Value:
        """Counts this block as done, and tells all its threads whether the others were already.

        Then what their first threads wrote is visible. `group` is below `COUNTER_COUNT`.
        """
        code, machine = self.code, self.machine
        is_last = code.slot(code.constant(BIT, 0))
        with code.when(self.is_first_thread):
            machine.fence()
            counter = code.offset(self.of_device(Device.COUNTERS), group, INT)
            earlier = code.atomic("add", counter, code.constant(INT, 1))
            with code.when(code.resize(earlier, WORD).eq(blocks - 1)):
                code.store(code.constant(INT, 0), counter)
                machine.fence()
                is_last.set(1)
        return machine.any_in_block(is_last.get())

    def launch(self, blocks: Value, threads: int = BLOCK, resident_blocks: int = 1) -> Value:
        """Ends the kernel, and launches it. Gives the host the address of the scratch memory."""
        self.code.place(self.thread.abandon)
        self.machine.end(resident_blocks)
        host, code = self.host, self.host.code
        if self._scratch_bytes.known != 0:
            self._arguments[0] = host.scratch(self._scratch_bytes, self.span)
        for start, size in self._cleared:
            address = code.offset(self._arguments[0], start)
            host.call_driver(Device.CLEAR, address, code.constant(BYTE, 0), size, NULL)
        values, addresses = (Record(code, code.stack(8 * len(self._arguments))) for _ in range(2))
        for k, argument in enumerate(self._arguments):
            values.set(k, argument)
            addresses.set(k, values.at(k))
        sizes = (code.min(blocks, MAX_BLOCKS), 1, 1, threads, 1, 1, self._shared_bytes)
        geometry = (code.resize(code.operand(size), INT) for size in sizes)
        handle = host.kernel_handle(self._number)
        with self._profiled(self._tally) if self._tally else nullcontext():
            host.call_driver(Device.LAUNCH, handle, *geometry, NULL, addresses.address, NULL)
        return self._arguments[0]

    @contextmanager
    def _profiled(self, tally: Record) -> Iterator[None]:
        """Times a launch by itself, on a device that is otherwise idle."""
        self.host.wait()
        with timed(tally):
            yield
            self.host.wait()


def _aligned(size: Value) -> Value:
    return (size + 15) & -16
