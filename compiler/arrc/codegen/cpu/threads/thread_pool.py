"""The thread pool that runs the CPU's kernels: fork-join with work stealing, as a native library.

A kernel is a `Job`: a space cut into boxes, its chunks, and a task to call on each. Every thread
starts on its own share of the chunks, the same share each time so that its cache stays warm, and
then steals from the others'.

    chunks   0 1 2 3 | 4 5 6 7 | 8 9 10 11
    share    caller  | worker 1 | worker 2

The caller opens the job, works on it, closes it, and waits for the workers that are inside. It
never waits for one that has not woken up. Idle workers spin briefly, and then sleep.

Words that threads race on are accessed only by sequentially consistent atomics or a release store.
All others are written before the gate opens or read after it closes, so nothing relies on x86's
strong memory ordering. The status word is only a hint until the job has been joined.
"""

from __future__ import annotations

import platform
from collections.abc import Callable
from enum import IntEnum

from arrc.codegen.cpu.target import target
from arrc.codegen.emitter import NULL
from arrc.codegen.llvm import BIT, INT, POINTER, VOID, WORD, Code, Module, Value, ceil_div
from arrc.codegen.probes import now
from arrc.codegen.records import Cause, Record, Status

MAX_THREADS = 1024
LINE = 16  # Words in the longest cache line.
SPIN_NANOSECONDS = 200_000
STEAL_AFTER_NANOSECONDS = 20_000
SPINS_PER_YIELD = 128


class Job(IntEnum):
    TASK = 0  # Takes the job, a chunk's number and a `Piece` for each axis.
    STATUS = 1
    IN_ORDER = 2  # Whether chunks must start in order, since each waits for the one before.
    CHUNKS = 3
    RANK = 4
    AXES = 5  # An `Axis` for each, and then whatever the task needs.


class Axis(IntEnum):
    POINTS = 0
    LENGTH = 1
    PIECES = 2
    SIZE = 3


class Piece(IntEnum):
    NUMBER = 0
    START = 1
    STOP = 2
    SIZE = 3


class Share(IntEnum):
    """One thread's range of chunks. Whoever increments `NEXT` has claimed that chunk."""

    START = 0
    NEXT = 1
    STOP = 2


class Shared(IntEnum):
    """The state that all threads share. Words that change at different times lie a line apart."""

    GATE = 0  # Counts the workers inside a job, plus an `EPOCH` each time it opens or closes.
    JOB = 1
    MEMBERS = 2
    BUSY = LINE
    THREADS = 2 * LINE
    STARTED = 2 * LINE + 1
    SLEEPERS = 2 * LINE + 2
    MUTEX = 3 * LINE
    WORK_ARRIVED = 4 * LINE
    RESIZED = 5 * LINE
    SHARES = 6 * LINE  # For each thread a line with its `Share` of the chunks.
    SIZE = SHARES + MAX_THREADS * LINE


EPOCH = 1 << 16


def thread_pool_module() -> Module:
    module = Module()
    module.declarations["shared"] = (
        f"@shared = internal global [{Shared.SIZE} x i64] zeroinitializer, align {8 * LINE}"
    )
    for define in (_reset, _resize, _threads, _cut, _run_chunk, _work, _worker, _await, _fork):
        define(module)
    return module


def _shared(code: Code) -> Record:
    return Record(code, Value(POINTER, "@shared", code))


def _atomic_load(code: Code, word: Value) -> Value:
    return code.emit(WORD, f"load atomic i64, {word} seq_cst, align 8")


def _fetch_add(code: Code, word: Value, amount: int) -> Value:
    return code.atomic("add", word, code.word(amount), "seq_cst")


def announce(code: Code, word: Value, value: Value) -> None:
    """A release store: a thread that reads this word also sees all that was written before."""
    code.line(f"store atomic {value}, {word} release, align 8")


def _stopped(status: Record) -> Value:
    return status.get(Status.CAUSE, volatile=True).ne(Cause.NONE)


def _spin(
    code: Code, ready: Callable[[], Value], gives_up: Callable[[], Value] | None = None
) -> None:
    """Waits until `ready` or `gives_up`, and lets others have the core now and then."""
    with code.forever() as done:
        with code.count(0, SPINS_PER_YIELD):
            code.jump_if(ready(), done)
            if target().is_x86:
                code.call("llvm.x86.sse2.pause", VOID)
            elif platform.machine() in ("aarch64", "arm64"):
                code.call("llvm.aarch64.isb", VOID, code.constant(INT, 15))  # Arm's usual pause.
        if gives_up:
            code.jump_if(gives_up(), done)
        code.call("sched_yield", INT)


def _sleep(code: Code, condition: Shared, ready: Callable[[], Value]) -> None:
    shared = _shared(code)
    code.call("pthread_mutex_lock", INT, shared.at(Shared.MUTEX))
    with code.forever() as done:
        code.jump_if(ready(), done)
        code.call("pthread_cond_wait", INT, shared.at(condition), shared.at(Shared.MUTEX))
    code.call("pthread_mutex_unlock", INT, shared.at(Shared.MUTEX))


def _wake(code: Code, condition: Shared) -> None:
    shared = _shared(code)
    # Whoever has seen the old state is asleep once the mutex is free.
    code.call("pthread_mutex_lock", INT, shared.at(Shared.MUTEX))
    code.call("pthread_mutex_unlock", INT, shared.at(Shared.MUTEX))
    code.call("pthread_cond_broadcast", INT, shared.at(condition))


def _reset(module: Module) -> None:
    """Makes a pool without workers: at the start, and in a child, which `fork` leaves none."""
    code = module.define("arr_reset_pool", VOID, [])
    shared = _shared(code)
    for word in (Shared.GATE, Shared.BUSY, Shared.STARTED, Shared.SLEEPERS):
        shared.set(word, 0)
    code.call("pthread_mutex_init", INT, shared.at(Shared.MUTEX), NULL)
    for condition in (Shared.WORK_ARRIVED, Shared.RESIZED):
        code.call("pthread_cond_init", INT, shared.at(condition), NULL)
    code.ret()


def _resize(module: Module) -> None:
    """Sets the number of threads, and gives the former one."""
    code = module.define("arr_resize_pool", WORD, [WORD])
    former = code.atomic("xchg", _shared(code).at(Shared.THREADS), code.params[0], "seq_cst")
    _wake(code, Shared.RESIZED)
    code.ret(former)


def _threads(module: Module) -> None:
    code = module.define("arr_threads", WORD, [])
    code.ret(_atomic_load(code, _shared(code).at(Shared.THREADS)))


def _cut(module: Module) -> None:
    """Adds an axis to a job, in up to `wanted` pieces, and gives what is wanted of each piece."""
    code = module.define("arr_cut", WORD, [POINTER, WORD, WORD, WORD])
    address, points, granule, wanted = code.params
    job = Record(code, address)
    axis = Record(code, job.at((job.add(Job.RANK, 1) - 1) * Axis.SIZE + Job.AXES))
    axis.set(Axis.POINTS, points)
    with code.when((wanted <= 1) | (points <= granule)):
        axis.set(Axis.LENGTH, points)
        axis.set(Axis.PIECES, 1)
        code.ret(wanted)
    length = ceil_div(ceil_div(points, wanted), granule) * granule
    pieces = ceil_div(points, length)
    axis.set(Axis.LENGTH, length)
    axis.set(Axis.PIECES, pieces)
    job.set(Job.CHUNKS, job.get(Job.CHUNKS) * pieces)
    code.ret(wanted // pieces)


def _run_chunk(module: Module) -> None:
    code = module.define("arr_run_chunk", VOID, [POINTER, WORD], "internal", "noinline")
    job, chunk = Record(code, code.params[0]), code.params[1]
    rank, rest = job.get(Job.RANK), code.slot(chunk)
    room = code.emit("i64*", f"alloca i64, {rank * Piece.SIZE}")
    box = Record(code, code.cast("bitcast", room, POINTER))
    with code.count(rank - 1, 0, -1, "slt") as number:
        axis = Record(code, job.at(number * Axis.SIZE + Job.AXES))
        side = Record(code, box.at(number * Piece.SIZE))
        piece, length = rest.get() % axis.get(Axis.PIECES), axis.get(Axis.LENGTH)
        rest.set(rest.get() // axis.get(Axis.PIECES))
        start = piece * length
        side.set(Piece.NUMBER, piece)
        side.set(Piece.START, start)
        side.set(Piece.STOP, start + code.min(length, axis.get(Axis.POINTS) - start))
    code.call(job.get(Job.TASK, POINTER), VOID, job.address, chunk, box.address)
    code.ret()


def _share(code: Code, member: Value) -> Record:
    return Record(code, _shared(code).at(member * LINE + Shared.SHARES))


def _work(module: Module) -> None:
    """Runs chunks until none is left to claim."""
    code = module.define("arr_work", VOID, [WORD], "internal", "noinline")
    shared, (member,) = _shared(code), code.params
    job, members = shared.get(Shared.JOB, POINTER), shared.get(Shared.MEMBERS)
    steal_from = code.slot(0)
    with code.when(member < members), code.count(member, member + members) as owner:
        share = _share(code, owner % members)
        _leave_to_owner(code, share, steal_from.get())
        with code.forever() as done:
            code.jump_if(_stopped(Record(code, job).inner(Job.STATUS)), done)
            code.jump_if(_atomic_load(code, share.at(Share.NEXT)) >= share.get(Share.STOP), done)
            chunk = _fetch_add(code, share.at(Share.NEXT), 1)
            code.jump_if(chunk >= share.get(Share.STOP), done)
            code.call("arr_run_chunk", VOID, job, chunk)
        with code.when(owner.eq(member) & Record(code, job).get(Job.IN_ORDER).eq(0)):
            steal_from.set(now(code) + STEAL_AFTER_NANOSECONDS)
    code.ret()


def _leave_to_owner(code: Code, share: Record, deadline: Value) -> None:
    """Waits while the owner is at work, since stealing moves a chunk's data between caches."""
    with code.when(deadline > 0), code.forever() as done:
        chunk = _atomic_load(code, share.at(Share.NEXT))
        code.jump_if(chunk.eq(share.get(Share.START)) | (chunk >= share.get(Share.STOP)), done)
        code.jump_if(now(code) >= deadline, done)


def _worker(module: Module) -> None:
    code = module.define("arr_worker", POINTER, [POINTER], "internal")
    shared, member = _shared(code), code.cast("ptrtoint", code.params[0], WORD)
    gate, seen = shared.at(Shared.GATE), code.slot(0)

    def needed() -> Value:
        return member < _atomic_load(code, shared.at(Shared.THREADS))

    def epoch_changed() -> Value:
        return (_atomic_load(code, gate) & -EPOCH).ne(seen.get())

    with code.forever():
        with code.when(~needed()):
            _sleep(code, Shared.RESIZED, needed)
        deadline = now(code) + SPIN_NANOSECONDS
        _spin(code, epoch_changed, lambda: now(code) > deadline)
        with code.when(~epoch_changed()):
            _fetch_add(code, shared.at(Shared.SLEEPERS), 1)
            _sleep(code, Shared.WORK_ARRIVED, epoch_changed)
            _fetch_add(code, shared.at(Shared.SLEEPERS), -1)
        seen.set(_atomic_load(code, gate) & -EPOCH)
        with code.when((seen.get() & EPOCH).ne(0)):
            seen.set(_fetch_add(code, gate, 1) & -EPOCH)
            with code.when((seen.get() & EPOCH).ne(0)):
                code.call("arr_work", VOID, member)
            _fetch_add(code, gate, -1)


def _await(module: Module) -> None:
    """Waits until a word holds a value. Tells whether the call has been stopped instead."""
    code = module.define("arr_await", BIT, [POINTER, POINTER, WORD])
    status, word, value = code.params
    _spin(code, lambda: _atomic_load(code, word).eq(value), lambda: _stopped(Record(code, status)))
    code.ret(_atomic_load(code, word).ne(value))


def _fork(module: Module) -> None:
    """Runs a job to its end: alone if it is one chunk, or if another caller has the pool."""
    code = module.define("arr_fork", VOID, [POINTER])
    shared, job = _shared(code), Record(code, code.params[0])
    chunks = job.get(Job.CHUNKS)
    members = code.min(chunks, _atomic_load(code, shared.at(Shared.THREADS)))
    with code.when(members > 1):
        free = code.swap_if(shared.at(Shared.BUSY), code.word(0), code.word(1), "seq_cst").eq(0)
        with code.when(free):
            _start_workers(code, members - 1)
            _fork_join(code, job, code.min(members, shared.get(Shared.STARTED) + 1))
            announce(code, shared.at(Shared.BUSY), code.word(0))
            code.ret()
    with code.count(0, chunks) as chunk:
        code.jump_if(_stopped(job.inner(Job.STATUS)), stop := code.label())
        code.call("arr_run_chunk", VOID, job.address, chunk)
    code.place(stop)
    code.ret()


def _start_workers(code: Code, workers: Value) -> None:
    """Starts that many workers in all, or as many as the system allows."""
    shared, main = _shared(code), code.module.functions["arr_worker"].address
    with code.forever() as done:
        member = shared.get(Shared.STARTED) + 1
        code.jump_if(member > workers, done)
        argument = code.cast("inttoptr", member, POINTER)
        code.jump_if(
            code.call("pthread_create", INT, code.stack(8), NULL, main, argument).ne(0), done
        )
        shared.set(Shared.STARTED, member)


def _fork_join(code: Code, job: Record, members: Value) -> None:
    shared, chunks = _shared(code), job.get(Job.CHUNKS)
    gate, owners = shared.at(Shared.GATE), code.select(job.get(Job.IN_ORDER).ne(0), 1, members)
    with code.count(0, members) as member:
        start, stop = (code.min(k, owners) * chunks // owners for k in (member, member + 1))
        for word, value in ((Share.START, start), (Share.NEXT, start), (Share.STOP, stop)):
            _share(code, member).set(word, value)
    shared.set(Shared.JOB, job.address)
    shared.set(Shared.MEMBERS, members)
    _fetch_add(code, gate, EPOCH)
    with code.when(_atomic_load(code, shared.at(Shared.SLEEPERS)).ne(0)):
        _wake(code, Shared.WORK_ARRIVED)
    code.call("arr_work", VOID, 0)
    _fetch_add(code, gate, EPOCH)
    _spin(code, lambda: (_atomic_load(code, gate) & EPOCH - 1).eq(0))
