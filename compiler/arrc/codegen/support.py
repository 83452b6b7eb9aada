"""The native support library that all generated code links to: buffers, calls and interrupts."""

from __future__ import annotations

import signal

from arrc.codegen.emitter import NULL, TOO_MANY_BYTES, report
from arrc.codegen.llvm import BIT, INT, POINTER, VOID, WORD, Code, Module, Value
from arrc.codegen.records import Call, Cause, Device, Header, Heap, Record, Status

ALIGNMENT = 64
CUDA_NOT_READY = 600


def support_module() -> Module:
    module = Module()
    for define in (_allocate, _free, _release, _clear, _check_device, _wait, _on_interrupt, _run):
        define(module)
    return module


def _allocate(module: Module) -> None:
    """A buffer with one reference, or null. A small one's data follows its header."""
    code = module.define("arr_allocate", POINTER, [POINTER, WORD])
    heap, size = Record(code, code.params[0]), code.params[1]
    with code.when(size >= TOO_MANY_BYTES):
        code.ret(NULL)
    pooled = size >= heap.get(Heap.POOLED_FROM)
    room = code.select(pooled, 0, size + ALIGNMENT) + 8 * Header.SIZE
    buffer = Record(code, code.call("malloc", POINTER, room))
    with code.when(buffer.address.eq(NULL)):
        code.ret(NULL)
    with code.either(pooled) as otherwise:
        data = code.call(heap.get(Heap.TAKE, POINTER), WORD, size)
        with code.when(data.eq(0)):
            code.call("free", VOID, buffer.address)
            code.ret(NULL)
        buffer.set(Header.DATA, data)
        otherwise()
        behind = code.cast("ptrtoint", buffer.at(Header.SIZE), WORD)
        buffer.set(Header.DATA, (behind + ALIGNMENT - 1) & -ALIGNMENT)
    buffer.set(Header.REFERENCES, 1)
    buffer.set(Header.BYTES, size)
    _link(heap.at(Heap.FIRST), buffer.at(Header.NEXT), code)
    buffer.set(Header.LINK, heap.at(Heap.FIRST))
    heap.set(Heap.FIRST, buffer.address)
    heap.add(Heap.ALLOCATIONS, 1)
    live = heap.add(Heap.LIVE_BYTES, size)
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
    size = buffer.get(Header.BYTES)
    heap.add(Heap.LIVE_BYTES, -size)
    with code.when(size >= heap.get(Heap.POOLED_FROM)):
        code.call(heap.get(Heap.GIVE, POINTER), VOID, buffer.get(Header.DATA))
    code.call("free", VOID, buffer.address)
    code.ret()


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


def _foreground(module: Module) -> Value:
    """The address of the status of the call that the main thread is in."""
    module.declarations["foreground"] = "@foreground = internal global i8* null"
    return Value(POINTER, "@foreground")


def _on_interrupt(module: Module) -> None:
    code = module.define("arr_on_interrupt", VOID, [INT], "internal")
    status = code.load(POINTER, _foreground(module), volatile=True)
    Record(code, status).set(Status.CAUSE, Cause.INTERRUPTED, volatile=True)
    code.ret()


def _run(module: Module) -> None:
    """Calls an entry. Python cannot see SIGINT meanwhile, so the main thread lends it a handler."""
    code = module.define("arr_run", VOID, [POINTER, POINTER, POINTER, INT])
    entry, call, arguments, in_main_thread = code.params
    record, sigint = Record(code, call), code.constant(INT, signal.SIGINT)
    former = code.stack(256)
    with code.when(in_main_thread.ne(0)):
        code.store(record.get(Call.STATUS, POINTER), _foreground(module), volatile=True)
        code.call("sigaction", INT, sigint, NULL, former)
        code.call("signal", POINTER, sigint, module.functions["arr_on_interrupt"].address)
    code.call(entry, VOID, call, arguments)
    with code.when(record.get(Call.DEVICE).ne(0)):
        code.call("arr_wait", BIT, call)
    with code.when(in_main_thread.ne(0)):
        code.call("sigaction", INT, sigint, former, NULL)
    code.ret()
