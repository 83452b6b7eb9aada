"""A first-fit allocator, for the functions that a GPU's thread calls.

    | in use | free | free | in use | ...unused... |
    START                           TOP            ROOM

Each thread has a heap of its own in the kernel's arena, so nothing is locked. A buffer is free once
its reference count is zero, and the next allocation that passes by joins it with its neighbours.
"""

from __future__ import annotations

from enum import IntEnum

from arrc.codegen.llvm import POINTER, WORD, Code, Module, Value
from arrc.codegen.records import Header, Record

HEADER_BYTES = 16
_BYTES = 1  # The word of a header that has the buffer's size, with the header's own.
_LARGEST = 1 << 50


class DeviceHeap(IntEnum):
    """The first words of a thread's context (`calling.py`). `TOP` and `ROOM` count from `START`."""

    START = 0
    TOP = 1
    ROOM = 2
    TICKS = 3  # The iterations since a called function last polled.


def start_heap(context: Record, start: Value, room: Value) -> None:
    for word, value in zip(DeviceHeap, (start, context.code.word(0), room)):
        context.set(word, value)


def allocate(code: Code, context: Record, size: Value) -> Value:
    """The offset of a new buffer's header, or minus the room that the heap would need."""
    if "allocate" not in code.module.functions:
        _define(code.module)
    return code.call("allocate", WORD, context.address, size)


def _define(module: Module) -> None:
    code = module.define("allocate", WORD, [POINTER, WORD], "internal", "noinline")
    heap, size = Record(code, code.params[0]), code.params[1]
    needed = ((code.min(size, _LARGEST) + 15) & -16) + HEADER_BYTES

    def header(offset: Value) -> Record:
        return Record(code, code.offset(heap.get(DeviceHeap.START, POINTER), offset))

    def mark(offset: Value, size: Value, references: int) -> None:
        header(offset).set(Header.REFERENCES, references)
        header(offset).set(_BYTES, size)

    free, end = code.slot(0), code.slot(0)  # The run of free buffers that has been passed last.
    with code.forever() as at_top:
        code.jump_if(end.get() >= heap.get(DeviceHeap.TOP), at_top)
        next_buffer = header(end.get())
        end.set(end.get() + next_buffer.get(_BYTES))
        free.set(code.select(next_buffer.get(Header.REFERENCES).eq(0), free.get(), end.get()))
        spare = end.get() - free.get() - needed
        with code.when(spare >= 0):
            with code.when(spare > 0):
                mark(free.get() + needed, spare, 0)
            mark(free.get(), needed, 1)
            code.ret(free.get())
    top = free.get() + needed
    with code.when(top > heap.get(DeviceHeap.ROOM), rarely=True):
        code.ret(-top)
    heap.set(DeviceHeap.TOP, top)
    mark(free.get(), needed, 1)
    code.ret(free.get())
