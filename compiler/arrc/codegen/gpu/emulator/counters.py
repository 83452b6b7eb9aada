"""The emulator's performance counters: the functions that a profiled kernel calls.

Lanes run one after another here, so what a warp would do at once is found by hashing. A *request*
is a place in the code together with the iterations of the loops around it. Each warp keeps the set
of its requests and of their sectors, and only a new member counts. In the same way each launch
keeps the bytes that it has read and written.
"""

from __future__ import annotations

from enum import IntEnum

from arrc.codegen.gpu.emulator.machine import Fibre
from arrc.codegen.gpu.tuning import SECTOR, SHARED_BYTES, WARP
from arrc.codegen.llvm import POINTER, VOID, WORD, Code, Module, Operand, Value
from arrc.codegen.probes import Tally
from arrc.codegen.records import Record

# The most entries of a table, each of 16 bytes. A full table starts again.
WARP_ENTRIES, LAUNCH_ENTRIES = 1 << 20, 1 << 24
_FIRST_ENTRIES = 1 << 8


class _Table(IntEnum):
    """A hash table with linear probing. Its entries follow: a key, or zero, and a set of bits."""

    CAPACITY = 0
    USED = 1
    SIZE = 2


def mixed(seed: Value, other: Operand) -> Value:
    """A hash of two words, by a round of SplitMix64."""
    word = (seed ^ seed >> 31) * 0xBF58476D1CE4E5B9 + other
    return (word ^ word >> 29) * 0x94D049BB133111EB


def counters_module() -> Module:
    module = Module()
    module.declarations["touched"] = "@touched = internal global i8* null"
    code = module.define("arr_start_counters", VOID, [POINTER])
    code.store(code.params[0], _touched(code))
    code.ret()
    for define in (_find, _grow, _mark, _count_steps, _count_access):
        define(module)
    return module


def _touched(code: Code) -> Value:
    """Has the address of the scheduler's word for the launch's table."""
    return Value(POINTER, "@touched", code)


def _find(module: Module) -> None:
    """The entry that has a key, or else the empty one where it belongs."""
    code = module.define("find", POINTER, [POINTER, WORD], "internal")
    table, key = Record(code, code.params[0]), code.params[1]
    position = code.slot(key >> 32)
    with code.forever():
        entry = table.at(_Table.SIZE + (position.get() & table.get(_Table.CAPACITY) - 1) * 2)
        found = code.load(WORD, entry)
        with code.when(found.eq(key) | found.eq(0)):
            code.ret(entry)
        position.set(position.get() + 1)


def _grow(module: Module) -> None:
    """A larger table in place of one that is half full, or null."""
    code = module.define("grow", POINTER, [POINTER, WORD, POINTER], "internal", "noinline")
    old, most, kernel = Record(code, code.params[0]), code.params[1], Record(code, code.params[2])
    kept = code.slot(0)
    with code.when(old.address.ne(0)):
        kept.set(old.get(_Table.CAPACITY))
    with code.when(kept.get() >= most):
        kernel.set(Tally.INEXACT, 1)
        kept.set(0)
    capacity = code.max(kept.get() * 4, _FIRST_ENTRIES)
    new = Record(code, code.call("calloc", POINTER, capacity + 1, 16))
    with code.when(new.address.eq(0)):
        kernel.set(Tally.INEXACT, 1)
        code.call("free", VOID, old.address)
        code.ret(new.address)
    new.set(_Table.CAPACITY, capacity)
    with code.count(0, kept.get()) as number:
        key, bits = (old.get(_Table.SIZE + number * 2 + k) for k in range(2))
        with code.when(key.ne(0)):
            entry = Record(code, code.call("find", POINTER, new.address, key))
            entry.set(0, key)
            entry.set(1, bits)
            new.add(_Table.USED, 1)
    code.call("free", VOID, old.address)
    code.ret(new.address)


def _mark(module: Module) -> None:
    """Adds bits to a key's set, in the table that a word points at. Gives how many were new."""
    code = module.define("mark", WORD, [POINTER, WORD, WORD, WORD, POINTER], "internal")
    holder, key, bits, most, kernel = code.params
    table, key = Record(code, code.load(POINTER, holder)), key | 1
    is_full = code.slot(table.address.eq(0))
    with code.when(~is_full.get()):
        is_full.set(table.get(_Table.USED) * 2 >= table.get(_Table.CAPACITY))
    with code.when(is_full.get(), rarely=True):
        code.store(larger := code.call("grow", POINTER, table.address, most, kernel), holder)
        with code.when(larger.eq(0)):
            code.ret(1)
    table = Record(code, code.load(POINTER, holder))
    entry = Record(code, code.call("find", POINTER, table.address, key))
    table.add(_Table.USED, code.resize(entry.get(0).eq(0), WORD))
    new = bits & ~entry.get(1)
    entry.set(0, key)
    entry.set(1, entry.get(1) | bits)
    code.ret(code.call("llvm.ctpop.i64", WORD, new))


def _is_new_to_warp(code: Code, fibre: Record, key: Value, kernel: Value) -> Value:
    first_lane = -(fibre.get(Fibre.THREAD) & WARP - 1) * Fibre.SIZE
    holder = fibre.at(first_lane + Fibre.REQUESTS)
    return code.call("mark", WORD, holder, key, 1, WARP_ENTRIES, kernel)


def _count_steps(module: Module) -> None:
    code = module.define("arr_count_steps", VOID, [POINTER, POINTER, POINTER, WORD, WORD, WORD])
    fibre, kernel, line, iteration, place, steps = code.params
    is_new = _is_new_to_warp(code, Record(code, fibre), mixed(iteration, place), kernel)
    Record(code, line).add(Tally.WARP_STEPS, is_new * steps)
    code.ret()


def _count_access(module: Module) -> None:
    """Counts an aligned access of at most a sector, unless it is to shared or local memory."""
    code = module.define("arr_count_access", VOID, [POINTER] * 3 + [WORD] * 6)
    fibre, kernel, line = (Record(code, param) for param in code.params[:3])
    iteration, place, address, size, writes, frame_bytes = code.params[3:]
    is_shared = (address - fibre.get(Fibre.SHARED)).below(SHARED_BYTES)
    with code.when(is_shared | (address - fibre.get(Fibre.FRAME)).below(frame_bytes)):
        code.ret()
    sector, bytes = address // SECTOR, (code.word(1) << size) - 1 << address % SECTOR
    request = mixed(mixed(iteration, place), sector)
    line.add(Tally.SECTORS, _is_new_to_warp(code, fibre, request, kernel.address))
    holder = code.load(POINTER, _touched(code))
    for tally in (line, kernel):
        key = mixed(mixed(code.cast("ptrtoint", tally.address, WORD), writes), sector)
        new = code.call("mark", WORD, holder, key, bytes, LAUNCH_ENTRIES, kernel.address)
        tally.add(Tally.NEEDED_BYTES, new)
        with code.when(new.eq(0)):
            code.ret()
    code.ret()
