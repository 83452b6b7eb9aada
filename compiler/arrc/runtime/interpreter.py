"""The reference back end: runs the IR of any stage, one point of a parallel operation at a time.

It works by closure compilation: each statement becomes a Python closure over a frame, a list with a
slot for each atom. Scalars are Python numbers; arrays and buffers are ndarrays. Views really share
memory, updates really overwrite it, and new memory is poisoned, so that a missed copy or a wrong
reuse changes the result.
"""

from __future__ import annotations

import itertools
import math
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import ge, itemgetter
from typing import Any, TypeAlias, assert_never

import numpy as np
from numpy.typing import NDArray

from arrc.diagnostics import MAX_CALLERS, RunError, Span
from arrc.ir import nodes as ir
from arrc.ir.analysis.effects import STACK_EXHAUSTED, bounds_message
from arrc.ir.prims import DomainError, Prim
from arrc.ir.types import U8, Atom, Const, Scalar, Var
from arrc.ir.verify import MalformedIR
from arrc.runtime.executable import Counts, bind_sizes
from arrc.stack import with_room

Frame: TypeAlias = list[Any]
Point: TypeAlias = tuple[int, ...]
Values: TypeAlias = Sequence[Any]
Step: TypeAlias = Callable[[Frame], Values]
Routine: TypeAlias = Callable[[Frame, Values], Values]
Lowering: TypeAlias = Callable[[ir.Function], ir.Function]

POISON = 0x7B  # Repeated, it is a large number of every type.
COUNTERS = 0  # The slot of a frame that holds the call's `_Counters`.
MAX_DEPTH = 10_000


class _Failure(Exception):
    """A run-time error that its statement has yet to locate."""


@dataclass(slots=True)
class _Counters:
    """Freed buffers are noted by a builtin, since Python would ignore a Ctrl-C in a callback."""

    depth: int = 0
    kernels: int = 0
    allocations: int = 0
    live_bytes: int = 0
    peak_bytes: int = 0
    live: dict[int, tuple[object, int]] = field(default_factory=dict)
    freed: list[object] = field(default_factory=list)

    def fresh(self, element: Scalar, shape: Values) -> NDArray[Any]:
        size = math.prod(shape) * element.size
        try:
            buffer = np.full(size, POISON, np.uint8)
            array = np.ndarray(shape, element.dtype, buffer)
        except (MemoryError, ValueError):
            raise _Failure(f"out of memory: cannot allocate {size} bytes") from None
        while self.freed:
            self.live_bytes -= self.live.pop(id(self.freed.pop()))[1]
        watch = weakref.ref(buffer, self.freed.append)
        self.live[id(watch)] = watch, size
        self.allocations += 1
        self.live_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)
        return array


class Interpreted:
    """An `Executable` that needs no code generation. Each function goes through `lower` first."""

    def __init__(self, function: ir.Function, lower: Lowering | None = None) -> None:
        self.function = function
        self._code = _Code(function, lower)

    def __call__(self, args: Sequence[Any], detailed: bool = False) -> tuple[list[Any], Counts]:
        body, counters = self.function.body, _Counters()
        sizes = bind_sizes(self.function, args)
        values = [
            _read_only(arg) if param.is_array else param.scalar.wrap(arg)
            for param, arg in zip(body.params, args)
        ]
        start = time.perf_counter()
        values = [*self._code.call(counters, [*(sizes[n] for n in self.function.sizes), *values])]
        elapsed = time.perf_counter() - start if detailed else 0.0
        results = [
            np.array(value, order="C") if atom.shape else atom.scalar.dtype.type(value)
            for atom, value in zip(body.results, values)
        ]
        return results, Counts(
            counters.kernels, 0, counters.allocations, counters.peak_bytes, 0.0, elapsed
        )


class _Code:
    """A function as closures."""

    def __init__(
        self, function: ir.Function, lower: Lowering | None, in_kernel: bool = False
    ) -> None:
        self.lower, function = lower, lower(function) if lower else function
        self.slots: dict[Atom, int] = {}
        self.blank_frame: Frame = [None]
        self.parallel_depth = int(in_kernel)
        body = function.body
        self.body = self.routine(
            ir.Body(function.sizes + body.params, body.statements, body.results)
        )

    def call(self, counters: _Counters, args: Values) -> Values:
        frame = self.blank_frame.copy()
        frame[COUNTERS] = counters
        return self.body(frame, args)

    def slot(self, atom: Atom) -> int:
        if atom not in self.slots:
            self.slots[atom] = len(self.blank_frame)
            self.blank_frame.append(atom.value if isinstance(atom, Const) else None)
        return self.slots[atom]

    def binder(self, variables: Sequence[Var]) -> slice:
        """New slots, side by side."""
        start = len(self.blank_frame)
        self.slots.update(zip(variables, itertools.count(start)))
        self.blank_frame += [None] * len(variables)
        return slice(start, len(self.blank_frame))

    def reader(self, atoms: Iterable[Atom]) -> Step:
        slots = [self.slot(atom) for atom in atoms]
        if len(slots) > 1:
            return itemgetter(*slots)
        return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))

    def routine(self, body: ir.Body) -> Routine:
        params = self.binder(body.params)
        steps = [
            (
                self.binder(statement.results),
                self.step(statement),
                [(self.slot(r), self.reader(r.shape)) for r in statement.results if r.is_array],
                statement.span,
            )
            for statement in body.statements
        ]
        results = self.reader(body.results)

        def run(frame: Frame, args: Values) -> Values:
            frame[params] = args
            for slots, step, arrays, span in steps:
                try:
                    frame[slots] = step(frame)
                except (_Failure, DomainError) as failure:
                    raise RunError(str(failure), span) from None
                for slot, shape in arrays:
                    _require_shape(frame[slot], tuple(shape(frame)))
            return results(frame)

        return run

    def step(self, statement: ir.Statement) -> Step:
        """What gives the values of a statement's results."""
        match op := statement.op:
            case ir.Same(value):
                return self.reader([value])
            case ir.Apply(prim, args, type):
                t, operands = prim.overload([arg.scalar for arg in args]), self.reader(args)
                return lambda frame: [prim.evaluate(t, type, *operands(frame))]
            case ir.Call():
                return self.invocation(op, statement.span)
            case ir.Assert():
                return self.assertion(op)
            case ir.Trace(label, value):
                at = self.slot(value)
                return lambda frame: _trace(label, frame[at], value.scalar)
            case ir.Index(array, subscripts) if not statement.results[0].is_array:
                positions = (ir.position(s) for s in subscripts if not isinstance(s, ir.Slice))
                return self.applied(_element, array, *positions)
            case ir.Update(array, subscripts, value, combine) if combine:
                positions = (ir.position(s) for s in subscripts if not isinstance(s, ir.Slice))
                return self.applied(
                    partial(_combine, combine, value.scalar), array, value, *positions
                )
            case ir.Index() | ir.Update():
                return self.access(op)
            case ir.Transpose(array, order):
                return self.applied(lambda xs: xs.transpose(order), array)
            case ir.Reshape(array, shape):
                return self.applied(_reshape, array, *shape)
            case ir.Iota():
                return self.new(statement, lambda out: np.copyto(out, np.arange(len(out))))
            case ir.Replicate(_, value) | ir.Copy(value):
                return self.new(statement, lambda out, x: out.__setitem__(..., x), value)
            case ir.Concat(arrays):
                return self.new(statement, lambda out, *xs: np.concatenate(xs, out=out), *arrays)
            case ir.Literal(elements):
                return self.new(statement, _store_rows, *elements)
            case ir.Blank():
                return self.new(statement, lambda out: None)
            case ir.Constant(data):
                return self.applied(lambda: _read_only(data))
            case ir.Alloc():
                return self.alloc(op)
            case ir.Place(memory, element, shape):
                return self.applied(
                    lambda buffer, *sizes: _place(buffer, element, sizes), memory, *shape
                )
            case ir.If():
                test = self.slot(op.condition)
                then, otherwise = self.routine(op.then), self.routine(op.otherwise)
                return lambda frame: (then if frame[test] else otherwise)(frame, ())
            case ir.Loop():
                return self.loop(op)
            case ir.Parallel():
                return self.parallel(op, statement.results)
            case ir.Derivative() | ir.CustomAdjoint():
                raise MalformedIR("the pass `differentiate` has not run")
            case _:
                assert_never(op)

    def applied(self, function: Callable[..., Any], *atoms: Atom) -> Step:
        operands = self.reader(atoms)
        return lambda frame: [function(*operands(frame))]

    def fresh(self, array: Var) -> Callable[[Frame], Any]:
        shape = self.reader(array.shape)
        return lambda frame: frame[COUNTERS].fresh(array.scalar, shape(frame))

    def new(self, statement: ir.Statement, fill: Callable[..., object], *atoms: Atom) -> Step:
        """A new array, after `fill(array, *atoms)`."""
        fresh, operands = self.fresh(statement.results[0]), self.reader(atoms)

        def run(frame: Frame) -> Values:
            fill(array := fresh(frame), *operands(frame))
            return [array]

        return run

    def alloc(self, op: ir.Alloc) -> Step:
        extents = [(extent.element.size, self.reader(extent.shape)) for extent in op.extents]

        def run(frame: Frame) -> Values:
            sizes = (size * math.prod(max(n, 0) for n in shape(frame)) for size, shape in extents)
            return [frame[COUNTERS].fresh(U8, [max(sizes)])]

        return run

    def invocation(self, op: ir.Call, span: Span | None) -> Step:
        operands, known, in_kernel = (
            self.reader(op.args),
            op.function.cache,
            self.parallel_depth > 0,
        )
        key = _Code, self.lower, in_kernel

        def run(frame: Frame) -> Values:
            if key not in known:
                known[key] = _Code(op.function, self.lower, in_kernel)
            counters = frame[COUNTERS]
            counters.depth += 1
            if counters.depth > MAX_DEPTH:
                raise _Failure(STACK_EXHAUSTED)
            try:
                results: Values = with_room(partial(known[key].call, counters, operands(frame)))
            except RunError as error:
                if error.span is None or len(error.span.callers()) >= MAX_CALLERS:
                    raise
                raise RunError(error.message, error.span.inlined_at(span)) from None
            counters.depth -= 1
            return results

        return run

    def assertion(self, op: ir.Assert) -> Step:
        test = self.slot(op.condition)
        message = [part if isinstance(part, str) else self.slot(part) for part in op.message]

        def run(frame: Frame) -> Values:
            if not frame[test]:
                raise _Failure("".join(p if isinstance(p, str) else str(frame[p]) for p in message))
            return ()

        return run

    def access(self, op: ir.Index | ir.Update) -> Step:
        source = self.slot(op.array)
        subscripts = [
            self.reader([s.start, s.count, s.step] if isinstance(s, ir.Slice) else [ir.position(s)])
            for s in op.subscripts
        ]
        written = self.slot(op.value) if isinstance(op, ir.Update) else None

        def run(frame: Frame) -> Values:
            array = frame[source]
            key = _key([subscript(frame) for subscript in subscripts], array.shape)
            if written is None:
                return [array[(*key, ...)]]
            _store(array, key, frame[written])
            return [array]

        return run

    def loop(self, op: ir.Loop) -> Step:
        initial, body, condition = self.reader(op.initial), self.routine(op.body), op.condition
        count = self.slot(op.count) if op.count else COUNTERS

        def run(frame: Frame) -> Values:
            state, counter = initial(frame), 0
            while counter < frame[count] if condition is None else state[condition]:
                state = body(frame, [counter, *state])
                counter += 1
            return state

        return run

    def parallel(self, op: ir.Parallel, results: tuple[Var, ...]) -> Step:
        is_kernel = not self.parallel_depth and not op.sequential
        self.parallel_depth += 1
        space, body = self.reader(op.space), self.routine((op.tile or op).body)
        channels = [(self.output(c, op.space), len(c.values)) for c in op.channels(results)]
        self.parallel_depth -= 1

        def run(frame: Frame) -> Values:
            sizes = space(frame)
            frame[COUNTERS].kernels += is_kernel and all(sizes)
            collectors = [(start(frame), width) for start, width in channels]
            if op.tile:
                body(frame, [end for size in sizes for end in (0, size)])
                return [array for collector, _ in collectors for array in collector.arrays]
            for point in _points(sizes):
                values = body(frame, point)
                for collector, width in collectors:
                    collector.take(point, values[:width])
                    values = values[width:]
            return [result for collector, _ in collectors for result in collector.results()]

        return run

    def output(self, channel: ir.Channel, space: tuple[Atom, ...]) -> Callable[[Frame], _Collector]:
        """What starts an output afresh."""
        output, arrays = channel.output, self.destinations(channel, space)
        match output:
            case ir.Map():
                return lambda frame: _Map(arrays(frame))
            case ir.Filter():
                return lambda frame: _Filter(arrays(frame))
            case ir.Scatter(rank=rank):
                return lambda frame: _Scatter(arrays(frame), rank)
            case ir.InPlace():
                return lambda frame: _Collector(arrays(frame))
            case ir.Hist(rank=rank):
                operator = self.routine(output.operator)
                return lambda frame: _Hist(arrays(frame), frame, operator, rank)
            case ir.Reduce() | ir.Scan():
                operator, neutral = self.routine(output.operator), self.reader(output.neutral)
                sizes = self.reader(space)
                if isinstance(output, ir.Scan):
                    return lambda frame: _Scan(arrays(frame), frame, operator, neutral(frame))
                kept = [result.is_array for result in channel.results]
                return lambda frame: _Reduce(
                    arrays(frame), frame, operator, neutral(frame), sizes(frame), kept
                )
            case _:
                assert_never(output)

    def destinations(self, channel: ir.Channel, space: tuple[Atom, ...]) -> Step:
        """The arrays that an output writes: those it is given, or new ones."""
        if channel.output.into:
            return self.reader(channel.output.into)
        if isinstance(channel.output, ir.Filter):
            size, elements = self.reader(space), [r.scalar for r in channel.results[1:]]
            return lambda frame: [frame[COUNTERS].fresh(t, size(frame)) for t in elements]
        makers = [self.fresh(array) for array in channel.arrays]
        return lambda frame: [make(frame) for make in makers]


@dataclass(slots=True)
class _Collector:
    """One run of an output: it takes the body's values at each point, in row-major order."""

    arrays: Values

    def take(self, point: Point, values: Values) -> None:
        pass

    def results(self) -> Values:
        return self.arrays

    def store(self, point: Point, values: Values) -> None:
        for array, value in zip(self.arrays, values):
            _store(array, point, value)

    def has(self, point: Point) -> bool:
        return all(0 <= i < n for array in self.arrays for i, n in zip(point, array.shape))


class _Map(_Collector):
    def take(self, point: Point, values: Values) -> None:
        self.store(point, values)


@dataclass(slots=True)
class _Filter(_Collector):
    count: int = 0

    def take(self, point: Point, values: Values) -> None:
        if values[0]:
            self.store((self.count,), values[1:])
            self.count += 1

    def results(self) -> Values:
        return [self.count, *(array[: self.count] for array in self.arrays)]


@dataclass(slots=True)
class _Scatter(_Collector):
    rank: int

    def take(self, point: Point, values: Values) -> None:
        for start in range(0, len(values), self.rank + 1):
            *target, value = values[start : start + self.rank + 1]
            if self.has(tuple(target)):
                self.store(tuple(target), [value])


@dataclass(slots=True)
class _Hist(_Collector):
    frame: Frame
    operator: Routine
    rank: int

    def take(self, point: Point, values: Values) -> None:
        if self.has(bin := tuple(values[: self.rank])):
            old = [a[bin].copy() if a.ndim > self.rank else a.item(bin) for a in self.arrays]
            self.store(bin, self.operator(self.frame, [*old, *values[self.rank :]]))


@dataclass(slots=True)
class _Scan(_Collector):
    frame: Frame
    operator: Routine
    neutral: Values
    total: Values = field(init=False)

    def __post_init__(self) -> None:
        self.total = self.neutral

    def take(self, point: Point, values: Values) -> None:
        self.combine(point, values)
        self.store(point, self.total)

    def combine(self, point: Point, values: Values) -> None:
        self.total = self.operator(
            self.frame, [*(self.total if point[-1] else self.neutral), *values]
        )


@dataclass(slots=True)
class _Reduce(_Scan):
    """`in_memory` tells for each result whether it is one of the arrays, or a plain scalar."""

    space: Values
    in_memory: Sequence[bool]

    def take(self, point: Point, values: Values) -> None:
        self.combine(point, values)
        if point[-1] == self.space[-1] - 1:
            self.finish(point[:-1])

    def finish(self, segment: Point) -> None:
        self.store(segment, [x for x, kept in zip(self.total, self.in_memory) if kept])

    def results(self) -> Values:
        if not self.space[-1]:
            for segment in _points(self.space[:-1]):
                self.finish(segment)
        arrays = iter(self.arrays)
        return [next(arrays) if kept else x for x, kept in zip(self.total, self.in_memory)]


def _points(space: Values) -> Iterator[Point]:
    if len(space) == 1:
        yield from zip(range(space[0]))
    elif not space:
        yield ()
    elif all(space):
        yield from ((*outer, i) for outer in _points(space[:-1]) for i in range(space[-1]))


def _element(array: NDArray[Any], *point: int) -> Any:
    if min(point, default=0) < 0 or any(map(ge, point, array.shape)):
        raise _Failure("".join(map(str, bounds_message(point, array.shape))))
    return array.item(point)


def _key(subscripts: Sequence[Values], shape: Point) -> tuple[Any, ...]:
    """NumPy's index for subscripts, each a position or a slice's start, count and step."""
    key: list[int | slice] = []
    for subscript, size in zip(subscripts, shape):
        first = last = subscript[0]
        if len(subscript) == 1:
            key.append(first)
        else:
            _, count, step = subscript
            if count == 0:
                key.append(slice(0))
                continue
            last, step = first + (count - 1) * step, step if count > 1 else 1
            key.append(slice(first, last + step if last + step >= 0 else None, step))
        if not (0 <= first < size and 0 <= last < size):
            positions = [subscript[0] for subscript in subscripts]
            raise _Failure("".join(map(str, bounds_message(positions, shape))))
    return tuple(key)


def _store(array: NDArray[Any], key: tuple[Any, ...], value: Any) -> None:
    if isinstance(value, np.ndarray):
        _require_shape(value, array[key].shape)
    array[key] = value


def _combine(prim: Prim, t: Scalar, array: NDArray[Any], value: Any, *point: int) -> NDArray[Any]:
    array[point] = prim.evaluate(t, t, _element(array, *point), value)
    return array


def _store_rows(array: NDArray[Any], *rows: Any) -> None:
    for number, row in enumerate(rows):
        _store(array, (number,), row)


def _place(buffer: NDArray[Any], element: Scalar, shape: Point) -> NDArray[Any]:
    if math.prod(shape) * element.size > buffer.size:
        raise MalformedIR(f"an array of {element} {shape} is placed in {buffer.size} bytes")
    return np.ndarray(shape, element.dtype, buffer)


def _reshape(array: NDArray[Any], *shape: int) -> NDArray[Any]:
    if math.prod(shape) != array.size or min(shape, default=0) < 0:
        raise MalformedIR(f"an array of shape {array.shape} is given the shape {shape}")
    return array.reshape(shape)


def _require_shape(array: NDArray[Any], shape: Point) -> None:
    if array.shape != shape:
        raise MalformedIR(f"an array has shape {array.shape} where its type demands {shape}")


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _trace(label: str, value: Any, element: Scalar) -> Values:
    print(f"{label}: {np.asarray(value, element.dtype)[()]!s}")
    return ()
