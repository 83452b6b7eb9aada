"""The kernel primitives on a CPU. Each thread is a coroutine, which `scheduler` resumes."""

from __future__ import annotations

from enum import IntEnum

from arrc.codegen.gpu.machine import Machine
from arrc.codegen.llvm import BIT, BYTE, INT, POINTER, VOID, WORD, Code, Module, Value, constant
from arrc.codegen.records import Record
from arrc.codegen.scalars import Scalars


class Fibre(IntEnum):
    """The record of an emulated thread."""

    STATE = 0
    FRAME = 1
    THREAD = 2
    BLOCK = 3
    BLOCKS = 4
    SHARED = 5
    MASK = 6  # The lanes that it waits for in an exchange: a shuffle, ballot or warp barrier.
    POSTED = 7  # Its word or its vote.
    SOURCE = 8  # The lane whose word it wants.
    RECEIVED = 9
    VOTES = 10
    REQUESTS = 11  # In a profile, a warp's first lane holds its table (`counters.py`).
    SIZE = 12


class State(IntEnum):
    NEW = 0
    READY = 1
    PAUSED = 2
    EXCHANGE = 3
    BARRIER = 4
    DONE = 5


_NO_TOKEN = Value("token", "none")


class Emulated(Machine):
    """A kernel takes its thread's `Fibre` and the addresses of its arguments, as CUDA has them."""

    scalars = Scalars
    code_type = Code

    def __init__(self, module: Module, name: str) -> None:
        code = self.code_type(module, name, VOID, [POINTER, POINTER], "", "presplitcoroutine")
        self.code = module.functions[name] = code
        self._fibre, self._arguments = (Record(code, param) for param in code.params)
        self._parameters = 0
        null = constant(POINTER, 0)
        identity = code.call("llvm.coro.id", "token", constant(INT, 0), null, null, null)
        memory = code.call("malloc", POINTER, code.call("llvm.coro.size.i64", WORD))
        frame = code.call("llvm.coro.begin", POINTER, identity, memory)
        self._fibre.set(Fibre.FRAME, frame)
        self._suspended, start = code.label(), code.label()
        code.jump(start)
        code.place(self._suspended)
        code.call("llvm.coro.end", VOID, frame, constant(BIT, 0), _NO_TOKEN)
        code.ret()
        code.place(start)

    @staticmethod
    def new_module() -> Module:
        return Module()

    def _wait(self, state: State) -> None:
        code, resumed = self.code, self.code.label()
        self._fibre.set(Fibre.STATE, state)
        how = code.call("llvm.coro.suspend", BYTE, _NO_TOKEN, constant(BIT, 0))
        code.end_block(f"switch {how}, label %{self._suspended} [i8 0, label %{resumed}]")
        code.place(resumed)

    def _get(self, word: Fibre) -> Value:
        return self.code.resize(self._fibre.get(word), INT)

    def _exchange(self, mask: Value, posted: Value, source: Value) -> None:
        for word, value in ((Fibre.MASK, mask), (Fibre.POSTED, posted), (Fibre.SOURCE, source)):
            self._fibre.set(word, self.code.resize(value, WORD))
        self._wait(State.EXCHANGE)

    def parameter(self, type: str) -> Value:
        self._parameters += 1
        return self.code.load(type, self._arguments.get(self._parameters - 1, POINTER))

    def thread_index(self) -> Value:
        return self._get(Fibre.THREAD)

    def block_index(self) -> Value:
        return self._get(Fibre.BLOCK)

    def block_count(self) -> Value:
        return self._get(Fibre.BLOCKS)

    def shared_memory(self) -> Value:
        return self._fibre.get(Fibre.SHARED, POINTER)

    def barrier(self) -> None:
        self._wait(State.BARRIER)

    def any_in_block(self, condition: Value) -> Value:
        self._fibre.set(Fibre.POSTED, self.code.resize(condition, WORD))
        self._wait(State.BARRIER)
        return self._get(Fibre.VOTES).ne(0)

    def sync_warp(self, mask: Value) -> None:
        self._exchange(mask, mask, mask.coerce(0))

    def shuffle(self, mask: Value, word: Value, lane: Value) -> Value:
        self._exchange(mask, word, lane)
        return self._get(Fibre.RECEIVED)

    def ballot(self, mask: Value, condition: Value) -> Value:
        self._exchange(mask, condition, mask.coerce(0))
        return self._get(Fibre.VOTES)

    def add_float(self, pointer: Value, value: Value) -> None:
        self.code.store(self.code.load(value.type, pointer) + value, pointer)

    def fence(self) -> None:
        """Other blocks may run here, as they would on a device."""
        self.pause()

    def pause(self) -> None:
        self._wait(State.PAUSED)

    def end(self, resident_blocks: int = 1) -> None:
        self._wait(State.DONE)
        self.code.end_block("unreachable")
