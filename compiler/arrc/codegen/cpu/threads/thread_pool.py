"""The team of threads that runs kernels, as a native library.

A kernel is a `Job`: a space cut into boxes, its *chunks*, and a task to call on each. Every thread
starts on its own share of the chunks, the same share each time so that its cache stays warm, and
then helps with the others'. The caller never waits for a worker that has not turned up.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from enum import IntEnum

from arrc.codegen.cpu.target import target
from arrc.codegen.emitter import NULL
from arrc.codegen.llvm import BIT, INT, POINTER, VOID, WORD, Code, Module, Value, ceil_div
from arrc.codegen.records import Cause, Record, Status

MAX_THREADS = 1024
LINE = 16  # Words in the longest cache line.
SPIN_NANOSECONDS = 200_000
PATIENCE_NANOSECONDS = 20_000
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
    START = 0
    NEXT = 1
    STOP = 2


class Team(IntEnum):
    GATE = 0  # Counts the workers inside a job, plus a `ROUND` each time that it opens or closes.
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


ROUND = 1 << 16


def team_module() -> Module:
    module = Module()
    module.declarations["team"] = (
        f"@team = internal global [{Team.SIZE} x i64] zeroinitializer, align {8 * LINE}"
    )
    for define in (_reset, _resize, _threads, _cut, _run_chunk, _help, _worker, _await, _fork):
        define(module)
    return module


def _team(code: Code) -> Record:
    return Record(code, Value(POINTER, "@team", code))


def _peek(code: Code, word: Value) -> Value:
    return code.emit(WORD, f"load atomic i64, {word} seq_cst, align 8")


def _bump(code: Code, word: Value, amount: int) -> Value:
    return code.atomic("add", word, code.word(amount), "seq_cst")


def announce(code: Code, word: Value, value: Value) -> None:
    """Writes a word for another thread, which then also sees all that was written before."""
    code.line(f"store atomic {value}, {word} release, align 8")


def _stopped(status: Record) -> Value:
    return status.get(Status.CAUSE, volatile=True).ne(Cause.NONE)


def _spin(code: Code, ready: Callable[[], Value], tired: Callable[[], Value] | None = None) -> None:
    """Waits until `ready` or `tired`, and lets others have the core now and then."""
    with code.forever() as done:
        with code.count(0, SPINS_PER_YIELD):
            code.jump_if(ready(), done)
            if target().is_x86:
                code.call("llvm.x86.sse2.pause", VOID)
        if tired:
            code.jump_if(tired(), done)
        code.call("sched_yield", INT)


def _sleep(code: Code, condition: Team, ready: Callable[[], Value]) -> None:
    team = _team(code)
    code.call("pthread_mutex_lock", INT, team.at(Team.MUTEX))
    with code.forever() as done:
        code.jump_if(ready(), done)
        code.call("pthread_cond_wait", INT, team.at(condition), team.at(Team.MUTEX))
    code.call("pthread_mutex_unlock", INT, team.at(Team.MUTEX))


def _wake(code: Code, condition: Team) -> None:
    team = _team(code)
    # Whoever has seen the old state is asleep once the mutex is free.
    code.call("pthread_mutex_lock", INT, team.at(Team.MUTEX))
    code.call("pthread_mutex_unlock", INT, team.at(Team.MUTEX))
    code.call("pthread_cond_broadcast", INT, team.at(condition))


def _now(code: Code) -> Value:
    moment = Record(code, code.stack(16))
    code.call("clock_gettime", INT, code.constant(INT, time.CLOCK_MONOTONIC), moment.address)
    return moment.get(0) * 10**9 + moment.get(1)


def _reset(module: Module) -> None:
    """Makes a team without workers: at the start, and in a child, which `fork` leaves none."""
    code = module.define("arr_reset_team", VOID, [])
    team = _team(code)
    for word in (Team.GATE, Team.BUSY, Team.STARTED, Team.SLEEPERS):
        team.set(word, 0)
    code.call("pthread_mutex_init", INT, team.at(Team.MUTEX), NULL)
    for condition in (Team.WORK_ARRIVED, Team.RESIZED):
        code.call("pthread_cond_init", INT, team.at(condition), NULL)
    code.ret()


def _resize(module: Module) -> None:
    """Sets the number of threads, and gives the former one."""
    code = module.define("arr_resize_team", WORD, [WORD])
    former = code.atomic("xchg", _team(code).at(Team.THREADS), code.params[0], "seq_cst")
    _wake(code, Team.RESIZED)
    code.ret(former)


def _threads(module: Module) -> None:
    code = module.define("arr_threads", WORD, [])
    code.ret(_peek(code, _team(code).at(Team.THREADS)))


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
    return Record(code, _team(code).at(member * LINE + Team.SHARES))


def _help(module: Module) -> None:
    """Runs chunks until none is left to claim."""
    code = module.define("arr_help", VOID, [WORD], "internal", "noinline")
    team, (member,) = _team(code), code.params
    job, members = team.get(Team.JOB, POINTER), team.get(Team.MEMBERS)
    patient_until = code.slot(0)
    with code.when(member < members), code.count(member, member + members) as owner:
        share = _share(code, owner % members)
        _leave_to_owner(code, share, patient_until.get())
        with code.forever() as done:
            code.jump_if(_stopped(Record(code, job).inner(Job.STATUS)), done)
            code.jump_if(_peek(code, share.at(Share.NEXT)) >= share.get(Share.STOP), done)
            chunk = _bump(code, share.at(Share.NEXT), 1)
            code.jump_if(chunk >= share.get(Share.STOP), done)
            code.call("arr_run_chunk", VOID, job, chunk)
        with code.when(owner.eq(member) & Record(code, job).get(Job.IN_ORDER).eq(0)):
            patient_until.set(_now(code) + PATIENCE_NANOSECONDS)
    code.ret()


def _leave_to_owner(code: Code, share: Record, deadline: Value) -> None:
    """Waits while the owner is at work. To take a chunk would move its data, there and back."""
    with code.when(deadline > 0), code.forever() as done:
        chunk = _peek(code, share.at(Share.NEXT))
        code.jump_if(chunk.eq(share.get(Share.START)) | (chunk >= share.get(Share.STOP)), done)
        code.jump_if(_now(code) >= deadline, done)


def _worker(module: Module) -> None:
    code = module.define("arr_worker", POINTER, [POINTER], "internal")
    team, member = _team(code), code.cast("ptrtoint", code.params[0], WORD)
    gate, attended = team.at(Team.GATE), code.slot(0)

    def needed() -> Value:
        return member < _peek(code, team.at(Team.THREADS))

    def round_changed() -> Value:
        return (_peek(code, gate) & -ROUND).ne(attended.get())

    with code.forever():
        with code.when(~needed()):
            _sleep(code, Team.RESIZED, needed)
        deadline = _now(code) + SPIN_NANOSECONDS
        _spin(code, round_changed, lambda: _now(code) > deadline)
        with code.when(~round_changed()):
            _bump(code, team.at(Team.SLEEPERS), 1)
            _sleep(code, Team.WORK_ARRIVED, round_changed)
            _bump(code, team.at(Team.SLEEPERS), -1)
        attended.set(_peek(code, gate) & -ROUND)
        with code.when((attended.get() & ROUND).ne(0)):
            attended.set(_bump(code, gate, 1) & -ROUND)
            with code.when((attended.get() & ROUND).ne(0)):
                code.call("arr_help", VOID, member)
            _bump(code, gate, -1)


def _await(module: Module) -> None:
    """Waits until a word holds a value. Tells whether the call has been stopped instead."""
    code = module.define("arr_await", BIT, [POINTER, POINTER, WORD])
    status, word, value = code.params
    _spin(code, lambda: _peek(code, word).eq(value), lambda: _stopped(Record(code, status)))
    code.ret(_peek(code, word).ne(value))


def _fork(module: Module) -> None:
    """Runs a job to its end: alone if it is one chunk, or if another caller has the team."""
    code = module.define("arr_fork", VOID, [POINTER])
    team, job = _team(code), Record(code, code.params[0])
    chunks = job.get(Job.CHUNKS)
    members = code.min(chunks, _peek(code, team.at(Team.THREADS)))
    with code.when(members > 1):
        free = code.swap_if(team.at(Team.BUSY), code.word(0), code.word(1), "seq_cst").eq(0)
        with code.when(free):
            _hire(code, members - 1)
            _lead(code, job, code.min(members, team.get(Team.STARTED) + 1))
            announce(code, team.at(Team.BUSY), code.word(0))
            code.ret()
    with code.count(0, chunks) as chunk:
        code.jump_if(_stopped(job.inner(Job.STATUS)), stop := code.label())
        code.call("arr_run_chunk", VOID, job.address, chunk)
    code.place(stop)
    code.ret()


def _hire(code: Code, workers: Value) -> None:
    """Starts that many workers in all, or as many as the system allows."""
    team, main = _team(code), code.module.functions["arr_worker"].address
    with code.forever() as done:
        member = team.get(Team.STARTED) + 1
        code.jump_if(member > workers, done)
        argument = code.cast("inttoptr", member, POINTER)
        code.jump_if(
            code.call("pthread_create", INT, code.stack(8), NULL, main, argument).ne(0), done
        )
        team.set(Team.STARTED, member)


def _lead(code: Code, job: Record, members: Value) -> None:
    team, chunks = _team(code), job.get(Job.CHUNKS)
    gate, owners = team.at(Team.GATE), code.select(job.get(Job.IN_ORDER).ne(0), 1, members)
    with code.count(0, members) as member:
        start, stop = (code.min(k, owners) * chunks // owners for k in (member, member + 1))
        for word, value in ((Share.START, start), (Share.NEXT, start), (Share.STOP, stop)):
            _share(code, member).set(word, value)
    team.set(Team.JOB, job.address)
    team.set(Team.MEMBERS, members)
    _bump(code, gate, ROUND)
    with code.when(_peek(code, team.at(Team.SLEEPERS)).ne(0)):
        _wake(code, Team.WORK_ARRIVED)
    code.call("arr_help", VOID, 0)
    _bump(code, gate, ROUND)
    _spin(code, lambda: (_peek(code, gate) & ROUND - 1).eq(0))
