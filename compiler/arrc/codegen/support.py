"""The native support library that all generated code links to: buffers, devices and Python."""

from __future__ import annotations

from arrc.codegen.emitter import NULL, REPORTED_BY_CALL, TOO_MANY_BYTES, report
from arrc.codegen.llvm import BIT, INT, POINTER, VOID, WORD, Code, Module, Value
from arrc.codegen.python_calls import call_python, define_python_calls
from arrc.codegen.records import Call, Cause, Device, Header, Heap, Record, Status

ALIGNMENT = 64
CUDA_NOT_READY = 600


def support_module(memory_limit: int) -> Module:
    module = Module()
    _allocate(module, memory_limit)
    for define in (_free, _release, _clear, _report, _check_device, _wait, define_python_calls):
        define(module)
    return module


def _allocate(module: Module, memory_limit: int) -> None:
    """A buffer with one reference, or null. A small one's data follows its header."""
    code = module.define("arr_allocate", POINTER, [POINTER, WORD])
    heap, size = Record(code, code.params[0]), code.params[1]
    pooled, live = size >= heap.get(Heap.POOLED_FROM), heap.get(Heap.LIVE_BYTES) + size
    with code.when((size >= TOO_MANY_BYTES) | (~pooled & (live > memory_limit))):
        code.ret(NULL)
    room = code.select(pooled, 0, size + ALIGNMENT) + 8 * Header.SIZE
    buffer = Record(code, code.call("malloc", POINTER, room))
    with code.when(buffer.address.eq(NULL)):
        code.ret(NULL)
    buffer.set(Header.BYTES, size)
    buffer.set(Header.DATA, 0)
    buffer.set(Header.LEASE, 0)
    with code.either(pooled) as otherwise:
        take, lease = heap.get(Heap.TAKE, POINTER), buffer.at(Header.LEASE)
        stopped = call_python(heap.inner(Call.STATUS), take, buffer.address, lease)
        with code.when(stopped | buffer.get(Header.DATA).eq(0)):
            _discard(buffer)
            code.ret(NULL)
        otherwise()
        behind = code.cast("ptrtoint", buffer.at(Header.SIZE), WORD)
        buffer.set(Header.DATA, (behind + ALIGNMENT - 1) & -ALIGNMENT)
    buffer.set(Header.REFERENCES, 1)
    _link(heap.at(Heap.FIRST), buffer.at(Header.NEXT), code)
    buffer.set(Header.LINK, heap.at(Heap.FIRST))
    heap.set(Heap.FIRST, buffer.address)
    heap.add(Heap.ALLOCATIONS, 1)
    heap.set(Heap.LIVE_BYTES, live)
    heap.set(Heap.PEAK_BYTES, code.max(live, heap.get(Heap.PEAK_BYTES)))
    code.ret(buffer.address)


def _link(source: Value, target: Value, code: Code) -> None:
    """Makes the word at `target` point at the buffer that `source` points at."""
    buffer = code.load(POINTER, source)
    code.store(buffer, target)
    with code.when(buffer.ne(NULL)):
        Record(code, buffer).set(Header.LINK, target)


def _free(module: Module) -> None:
    code = module.define("arr_free", VOID, [POINTER, POINTER], "internal")
    heap, buffer = (Record(code, param) for param in code.params)
    _link(buffer.at(Header.NEXT), buffer.get(Header.LINK, POINTER), code)
    heap.add(Heap.LIVE_BYTES, -buffer.get(Header.BYTES))
    _discard(buffer)
    code.ret()


def _discard(buffer: Record) -> None:
    buffer.code.call("arr_drop", VOID, buffer.get(Header.LEASE, POINTER))
    buffer.code.call("free", VOID, buffer.address)


def _release(module: Module) -> None:
    code = module.define("arr_release", VOID, [POINTER, POINTER])
    heap, handle = code.params
    with (
        code.when(handle.ne(NULL)),
        code.when(Record(code, handle).add(Header.REFERENCES, -1).eq(0)),
    ):
        code.call("arr_free", VOID, heap, handle)
    code.ret()


def _clear(module: Module) -> None:
    """Frees all that is left on a heap."""
    code = module.define("arr_clear", VOID, [POINTER])
    heap = Record(code, code.params[0])
    with code.forever() as done:
        first = heap.get(Heap.FIRST, POINTER)
        code.jump_if(first.eq(NULL), done)
        code.call("arr_free", VOID, heap.address, first)
    code.ret()


def _report(module: Module) -> None:
    code = module.define("arr_report", VOID, [POINTER, WORD, *[WORD] * REPORTED_BY_CALL])
    report(Record(code, code.params[0]), code.params[1], code.params[2:])
    code.ret()


def _check_device(module: Module) -> None:
    """Records a driver's error code, and tells whether the call must stop, for whatever cause."""
    code = module.define("arr_check_device", BIT, [POINTER, INT])
    status, error = Record(code, code.params[0]).inner(Call.STATUS), code.params[1]
    with code.when(error.ne(0)):
        report(status, code.word(Cause.DEVICE_ERROR), [code.resize(error, WORD)])
    code.ret(status.get(Status.CAUSE, volatile=True).ne(Cause.NONE))


def _wait(module: Module) -> None:
    """Waits for the device by polling, so as to notice an interrupt; tells whether to stop."""
    code = module.define("arr_wait", BIT, [POINTER])
    call = Record(code, code.params[0])
    query = call.inner(Call.DEVICE).get(Device.QUERY, POINTER)
    with code.forever():
        state = code.call(query, INT, NULL)
        busy = state.eq(CUDA_NOT_READY)
        stop = code.call("arr_check_device", BIT, call.address, code.select(busy, 0, state))
        with code.when(stop | ~busy):
            code.ret(stop)
