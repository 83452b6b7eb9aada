"""The emulator's driver: a cooperative scheduler that runs a launch's threads in a seeded order.

A few blocks are resident at once. In one turn, each warp of one block runs as far as it can, so a
missing barrier gives a wrong result. A deadlock ends the launch with an error.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from arrc.codegen.gpu.emulator.machine import Fibre, State
from arrc.codegen.gpu.tuning import BLOCK, SHARED_BYTES, WARP, WARPS
from arrc.codegen.llvm import BIT, BYTE, INT, POINTER, VOID, WORD, Code, Module, Value
from arrc.codegen.records import Cause, Record

RESIDENT_BLOCKS = 4
POISON = 0xA5
INVALID_LAUNCH, DEADLOCK = 1, 719  # CUDA's codes for an invalid value and for a failed launch.

_FIBRES_BYTES = 8 * Fibre.SIZE * BLOCK
_BLOCK_BYTES = _FIBRES_BYTES + SHARED_BYTES


class Settings(IntEnum):
    """The emulator's state, which the function `settings` gives the address of."""

    RANDOM = 0
    HOST_CAUSE = 1  # The address of the word that an interrupt sets.
    TOUCHED = 2  # In a profile, the table of the bytes that the launch has touched.
    SIZE = 3


def scheduler_module() -> Module:
    module = Module()
    module.declarations["state"] = f"@state = global [{Settings.SIZE} x i64] zeroinitializer"
    code = module.define("settings", POINTER, [])
    code.ret(_settings(code).address)
    steps = _exchange, _run_warp, _run_block, _start_block, _free_block
    for define in (*steps, _launch, _transfers):
        define(module)
    return module


def _settings(code: Code) -> Record:
    return Record(code, Value(POINTER, "@state", code))


def _random(code: Code) -> Value:
    state = _settings(code).get(Settings.RANDOM) * 6364136223846793005 + 1442695040888963407
    _settings(code).set(Settings.RANDOM, state)
    return state >> 33


def _fibre(code: Code, first: Value, number: Value | int) -> Record:
    return Record(code, code.offset(first, number * Fibre.SIZE, WORD))


@contextmanager
def _shuffled(code: Code, count: int) -> Iterator[Value]:
    """A loop over `range(count)`, a power of two, in a random order."""
    start, step = _random(code), _random(code) | 1
    with code.count(0, count) as k:
        yield (start + k * step) & count - 1


@contextmanager
def _lanes(code: Code, mask: Value) -> Iterator[Value]:
    rest = code.slot(mask)
    with code.forever() as done:
        code.jump_if((left := rest.get()).eq(0), done)
        rest.set(left & left - 1)
        yield code.call("llvm.cttz.i64", WORD, left, code.constant(BIT, 0))


def _exchange(module: Module) -> None:
    """Completes a shuffle, ballot or warp barrier, if all the lanes of its mask have reached it."""
    code = module.define("exchange", VOID, [POINTER, WORD], "internal")
    warp, mask = code.params
    votes = code.slot(0)
    with _lanes(code, mask) as lane:
        fibre = _fibre(code, warp, lane)
        with code.when(fibre.get(Fibre.STATE).ne(State.EXCHANGE) | fibre.get(Fibre.MASK).ne(mask)):
            code.ret()
        votes.set(votes.get() | code.resize(fibre.get(Fibre.POSTED).ne(0), WORD) << lane)
    with _lanes(code, mask) as lane:
        fibre = _fibre(code, warp, lane)
        source = fibre.get(Fibre.SOURCE) & WARP - 1
        word = _fibre(code, warp, source).get(Fibre.POSTED)
        fibre.set(Fibre.RECEIVED, code.select((mask >> source & 1).ne(0), word, POISON * 0x1010101))
        fibre.set(Fibre.VOTES, votes.get())
        fibre.set(Fibre.STATE, State.READY)
    code.ret()


def _run_warp(module: Module) -> None:
    """Runs a warp until none of its lanes is ready; tells whether any was."""
    code = module.define("run_warp", BIT, [POINTER] * 3, "internal")
    warp, kernel, arguments = code.params
    progressed = code.slot(code.constant(BIT, 0))
    with code.forever():
        ran = code.slot(code.constant(BIT, 0))
        with _shuffled(code, WARP) as lane:
            fibre = _fibre(code, warp, lane)
            state = fibre.get(Fibre.STATE)
            with code.when(state.eq(State.NEW)):
                code.call(kernel, VOID, fibre.address, arguments)
            with code.when(state.eq(State.READY)):
                code.call("llvm.coro.resume", VOID, fibre.get(Fibre.FRAME, POINTER))
            ran.set(ran.get() | (state <= State.READY))
        with code.when(~ran.get()):
            code.ret(progressed.get())
        progressed.set(1)
        with code.count(0, WARP) as lane:
            fibre = _fibre(code, warp, lane)
            mask = fibre.get(Fibre.MASK)
            leads = (mask & -mask).eq(code.word(1) << lane)
            with code.when(fibre.get(Fibre.STATE).eq(State.EXCHANGE) & leads):
                code.call("exchange", VOID, warp, mask)


def _run_block(module: Module) -> None:
    """Runs each warp of a block once. Returns 1 if it is done, -1 if deadlocked, and else 0."""
    code = module.define("run_block", WORD, [POINTER, WORD, POINTER, POINTER], "internal")
    fibres, threads, *call = code.params
    progressed = code.slot(code.constant(BIT, 0))
    with _shuffled(code, WARPS) as warp, code.when(warp * WARP < threads):
        ran = code.call("run_warp", BIT, _fibre(code, fibres, warp * WARP).address, *call)
        progressed.set(progressed.get() | ran)
    waiting, done, votes = code.slot(0), code.slot(0), code.slot(0)
    with code.count(0, threads) as thread:
        fibre = _fibre(code, fibres, thread)
        state = fibre.get(Fibre.STATE)
        fibre.set(Fibre.STATE, code.select(state.eq(State.PAUSED), State.READY, state))
        waiting.set(waiting.get() + code.resize(state.eq(State.BARRIER), WORD))
        done.set(done.get() + code.resize(state.eq(State.DONE), WORD))
        votes.set(votes.get() | fibre.get(Fibre.POSTED))
    with code.when(waiting.get().eq(threads)), code.count(0, threads) as thread:
        _fibre(code, fibres, thread).set(Fibre.STATE, State.READY)
        _fibre(code, fibres, thread).set(Fibre.VOTES, votes.get())
    code.ret(code.select(done.get().eq(threads), 1, code.select(progressed.get(), 0, -1)))


def _start_block(module: Module) -> None:
    """Makes a block resident: its threads are new, and its shared memory is poisoned."""
    code = module.define("start_block", VOID, [POINTER, WORD, WORD, WORD, WORD], "internal")
    fibres, block, blocks, threads, shared_bytes = code.params
    shared = code.offset(fibres, _FIBRES_BYTES)
    code.call("memset", POINTER, shared, code.constant(INT, POISON), shared_bytes)
    with code.count(0, (threads + WARP - 1) & -WARP) as thread:
        fibre = _fibre(code, fibres, thread)
        fibre.set(Fibre.STATE, code.select(thread < threads, State.NEW, State.DONE))
        fibre.set(Fibre.FRAME, 0)
        fibre.set(Fibre.REQUESTS, 0)
        fibre.set(Fibre.THREAD, thread)
        fibre.set(Fibre.BLOCK, block)
        fibre.set(Fibre.BLOCKS, blocks)
        fibre.set(Fibre.SHARED, shared)
    code.ret()


def _free_block(module: Module) -> None:
    code = module.define("free_block", VOID, [POINTER, WORD], "internal")
    with code.count(0, code.params[1]) as thread:
        for word in (Fibre.FRAME, Fibre.REQUESTS):
            code.call("free", VOID, _fibre(code, code.params[0], thread).get(word, POINTER))
    code.ret()


def _launch(module: Module) -> None:
    """`cuLaunchKernel`, for grids and blocks of one dimension."""
    code = module.define("launch", INT, [POINTER, *[INT] * 7, *[POINTER] * 3])
    kernel, arguments = code.params[0], code.params[9]
    blocks, threads, shared = (code.resize(code.params[k], WORD) for k in (1, 4, 7))
    with code.when(blocks.eq(0) | ~(threads - 1).below(BLOCK) | (shared > SHARED_BYTES)):
        code.ret(INVALID_LAUNCH)
    storage = code.call("malloc", POINTER, RESIDENT_BLOCKS * _BLOCK_BYTES)
    started, taken, error = code.slot(0), code.slot(0), code.slot(code.constant(INT, 0))
    backwards = (_random(code) & 1).ne(0)
    with code.forever() as over:
        cause = _settings(code).inner(Settings.HOST_CAUSE).get(0, volatile=True)
        code.jump_if(cause.eq(Cause.INTERRUPTED) | error.get().ne(0), over)
        code.jump_if(started.get().eq(blocks) & taken.get().eq(0), over)
        number = _random(code) % RESIDENT_BLOCKS
        fibres, bit = code.offset(storage, number * _BLOCK_BYTES), code.word(1) << number
        with code.when((taken.get() & bit).eq(0) & (started.get() < blocks)):
            block = code.select(backwards, blocks - 1 - started.get(), started.get())
            code.call("start_block", VOID, fibres, block, blocks, threads, shared)
            started.set(started.get() + 1)
            taken.set(taken.get() | bit)
        with code.when((taken.get() & bit).ne(0)):
            outcome = code.call("run_block", WORD, fibres, threads, kernel, arguments)
            error.set(code.select(outcome < 0, code.constant(INT, DEADLOCK), 0))
            with code.when(outcome > 0):
                code.call("free_block", VOID, fibres, threads)
                taken.set(taken.get() ^ bit)
    with _lanes(code, taken.get()) as number:
        code.call("free_block", VOID, code.offset(storage, number * _BLOCK_BYTES), threads)
    code.call("free", VOID, storage)
    code.call("free", VOID, _settings(code).get(Settings.TOUCHED, POINTER))
    _settings(code).set(Settings.TOUCHED, 0)
    code.ret(error.get())


def _transfers(module: Module) -> None:
    """The driver's copy, fill and query, on a device that is never busy."""
    code = module.define("copy", INT, [POINTER, POINTER, WORD])
    code.call("memmove", POINTER, *code.params)
    code.ret(0)
    code = module.define("fill", INT, [POINTER, BYTE, WORD, POINTER])
    code.call("memset", POINTER, code.params[0], code.resize(code.params[1], INT), code.params[2])
    code.ret(0)
    module.define("query", INT, [POINTER]).ret(0)
