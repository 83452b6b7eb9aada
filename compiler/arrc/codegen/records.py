"""Records of 64-bit words that Python, host code and kernels share. Members are word numbers."""

from __future__ import annotations

from enum import IntEnum

from arrc.codegen.llvm import WORD, Code, Operand, Value

MAX_REPORTED_VALUES = 30


class Status(IntEnum):
    """How a call ends. Whoever sets `CAUSE` first then fills in the values of its message."""

    CAUSE = 0
    MIRROR = 1  # On a device: the host's record, which is told the cause too.
    VALUES = 2
    SIZE = VALUES + MAX_REPORTED_VALUES


class Cause(IntEnum):
    """Why a call stopped. Causes above zero number the program's own failure sites."""

    NONE = 0
    INTERRUPTED = -1  # By a signal, or by an exception in a callback.
    DEVICE_ERROR = -2  # The value is the driver's code.
    ARENA_TOO_SMALL = -3  # The value is the number of bytes that a thread needed.


class Heap(IntEnum):
    """The live buffers of one thread. Those of `POOLED_FROM` bytes or more come from a pool."""

    FIRST = 0
    LIVE_BYTES = 1
    PEAK_BYTES = 2
    ALLOCATIONS = 3
    POOLED_FROM = 4
    TAKE = 5  # The pool's callback. Only a `Call`'s heap has one.
    SIZE = 6


class Header(IntEnum):
    """What a buffer's handle points at."""

    REFERENCES = 0
    DATA = 1
    BYTES = 2
    NEXT = 3
    LINK = 4  # The word that points at this header.
    LEASE = 5  # A reference to the pool's Python object, or null for a small buffer.
    SIZE = 6


class Call(IntEnum):
    """One call. It starts with its `Heap`; a launch count per kernel and the results follow it."""

    STATUS = Heap.SIZE
    STACK_LIMIT = Heap.SIZE + 1  # Up to here it is a context; see `calling.py`.
    DEVICE = Heap.SIZE + 2
    KERNELS = Heap.SIZE + 3  # The device's handles for the entry's kernels.
    TRACE = Heap.SIZE + 4  # A callback; see `python_calls.py`.
    ARENA_BYTES = Heap.SIZE + 5
    DEVICE_READS = Heap.SIZE + 6
    COUNTER = Heap.SIZE + 7  # The word that counts the launches of the function being called.
    FOREIGN = Heap.SIZE + 8  # A callback; see `foreign.py`.
    SIZE = Heap.SIZE + 9


class Device(IntEnum):
    """A GPU or its emulator. The functions have the signatures of CUDA's driver."""

    LAUNCH = 0  # cuLaunchKernel
    READ = 1  # cuMemcpyDtoH
    WRITE = 2  # cuMemcpyHtoD
    CLEAR = 3  # cuMemsetD8Async
    QUERY = 4  # cuStreamQuery
    STATUS = 5  # A `Status` in device memory.
    LOCKS = 6  # LOCK_COUNT 32-bit words in device memory, zero between kernels.
    COUNTERS = 7  # COUNTER_COUNT more of them.
    PROCESSORS = 8
    SCRATCH = 9
    SCRATCH_BYTES = 10
    GROW_SCRATCH = 11  # A callback that takes a size. If there is no room, the scratch is empty.
    STACK_BYTES = 12  # How much of its stack a kernel's thread may use for recursion.
    SIZE = 13


LOCK_COUNT = COUNTER_COUNT = 1 << 14


class Record:
    """A record at a run-time address."""

    def __init__(self, code: Code, address: Value) -> None:
        self.code, self.address = code, address

    def at(self, word: Operand) -> Value:
        return self.code.offset(self.address, word, WORD)

    def get(self, word: Operand, type: str = WORD, volatile: bool = False) -> Value:
        return self.code.load(type, self.at(word), volatile=volatile)

    def set(self, word: Operand, value: Operand, volatile: bool = False) -> None:
        self.code.store(value, self.at(word), volatile=volatile)

    def add(self, word: Operand, amount: Operand) -> Value:
        total = self.get(word) + amount
        self.set(word, total)
        return total

    def inner(self, word: Operand) -> Record:
        """The record that a word points at."""
        return Record(self.code, self.get(word, self.address.type))
