"""Live ranges for the `memory` view: which arrays lie in which buffer, and during which steps.

The program is numbered in textual order, as for linear-scan register allocation:

    1  a = scan xs        buffer 1: a [1, 2], c [3, 4]
    2  b = scan a         buffer 2: b [2, 3]
    3  c = scan b
    4  result c
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.analysis.storage import Storage
from arrc.ir.analysis.views import is_view
from arrc.ir.traverse import bodies_of, free_vars, walk
from arrc.ir.types import Array, Atom, Var
from arrc.pictures.formulas import Formulas, output_word
from arrc.pictures.history import Snapshot, has_subscript


@dataclass(frozen=True, slots=True)
class Step:
    """A statement that touches arrays, or the start of a body, `depth` bodies deep."""

    what: str
    spans: Sequence[Span | None]
    depth: int


@dataclass(eq=False, slots=True)
class LiveRange:
    """An array, needed from step `first` to step `last`."""

    name: str
    type: str
    span: Span | None
    first: int
    last: int


@dataclass(slots=True)
class Buffer:
    size: str
    per_thread: bool
    arrays: list[LiveRange] = field(default_factory=list)


@dataclass(slots=True)
class MemoryPlan:
    home: Span | None
    steps: list[Step]
    buffers: list[Buffer]

    @property
    def arrays(self) -> list[LiveRange]:
        """An array that a loop writes to two buffers in turn is listed once."""
        ranges = (live for buffer in self.buffers for live in buffer.arrays)
        return sorted(dict.fromkeys(ranges), key=lambda live: live.first)


def memory_plan(snapshot: Snapshot) -> MemoryPlan:
    """Of a function whose memory is explicit."""
    function, liveness = snapshot.function, _Liveness(snapshot)
    liveness.visit(function.body, 0)
    liveness.step("return", (), 0, function.body.results)
    for place, memory in liveness.placed_in.items():
        if times := liveness.times.get(place):
            array, show = liveness.array_in(place), liveness.show
            span = snapshot.defined_at.get(array)
            live = LiveRange(show.name(array), show.type(place.type), span, min(times), max(times))
            for root in liveness.roots.possible(liveness.roots.root(memory)):
                if root in liveness.buffers:
                    liveness.buffers[root].arrays.append(live)
    buffers = [buffer for buffer in liveness.buffers.values() if buffer.arrays]
    for buffer in buffers:
        buffer.arrays.sort(key=lambda live: live.first)
    buffers.sort(key=lambda buffer: buffer.arrays[0].first)
    return MemoryPlan(function.span, liveness.steps, buffers)


class _Places(Storage):
    """Takes roots that stop at the array that was placed, short of its buffer."""

    def note(self, statement: ir.Statement) -> None:
        if isinstance(statement.op, ir.Place):
            self.ops[statement.results[0]] = statement.op
        else:
            super().note(statement)


class _Liveness:
    """`times` has the steps that need each placed array; `written` what is made in it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.roots, self.show = _Places(snapshot.function.body), Formulas(snapshot)
        self.steps: list[Step] = []
        self.buffers: dict[Var, Buffer] = {}
        self.placed_in: dict[Var, Var] = {}
        self.times: dict[Var, list[int]] = {}
        self.written: dict[Var, list[Var]] = {}
        self.in_kernel = False

    def step(
        self, what: str, spans: Sequence[Span | None], depth: int, used: Iterable[Atom]
    ) -> None:
        self.steps.append(Step(what, spans, depth))
        self.need(used)

    def need(self, used: Iterable[Atom]) -> None:
        for array in used:
            for root in self.places(array):
                self.times.setdefault(root, []).append(len(self.steps) - 1)

    def places(self, array: Atom) -> list[Var]:
        roots = self.roots.possible(self.roots.root(array)) if array.is_array else []
        return [root for root in roots if isinstance(self.roots.ops.get(root), ir.Place)]

    def visit(self, body: ir.Body, depth: int) -> None:
        for statement in body.statements:
            op, results = statement.op, statement.results
            if isinstance(op, ir.Alloc):
                sizes = (self.show.type(Array(each.element, each.shape)) for each in op.extents)
                self.buffers[results[0]] = Buffer(" or ".join(sizes), self.in_kernel)
            elif isinstance(op, ir.Place):
                self.placed_in[results[0]] = op.memory
            elif isinstance(op, ir.Apply):
                self.show.fold(results[0], self.show.expression(op), op.args, uses=1)
            elif not is_view(statement):
                self.work(statement, depth)
                for array in (result for result in results if result.is_array):
                    for value in (array, *self.roots.options.get(array, ())):
                        self.written.setdefault(self.roots.whole(value), []).append(array)

    def array_in(self, place: Var) -> Var:
        """The variable by which other views know what a `Place` holds: best, a user's."""
        written = self.written.get(place, [place])
        return min(written, key=lambda array: has_subscript(array.name))

    def work(self, statement: ir.Statement, depth: int) -> None:
        op, spans = statement.op, self.snapshot.spans(statement.results, statement.span)
        used = [v for v in free_vars(statement) if v.is_array]
        if not _has_steps_inside(op, self.in_kernel):
            if any(map(self.places, used)):
                self.step(_summary(op), spans, depth, used)
            return
        outer, self.in_kernel = self.in_kernel, self.in_kernel or isinstance(op, ir.Parallel)
        if isinstance(op, ir.If):
            for word, side in (("if", op.then), ("else", op.otherwise)):
                self.step(word, spans if word == "if" else (), depth, ())
                self.visit(side, depth + 1)
                self.need(side.results)
        else:
            assert isinstance(op, (ir.Loop, ir.Parallel))
            self.step(_summary(op), spans, depth, ())
            self.visit(op.body, depth + 1)
            # What one round uses from outside, the next needs too.
            kept = used if isinstance(op, ir.Parallel) else free_vars(op.body)
            self.step("end", (), depth, [*kept, *op.body.results])
        self.in_kernel = outer


def _inside(op: ir.Op) -> Iterator[ir.Op]:
    return (statement.op for body in bodies_of(op) for statement in walk(body))


def _has_steps_inside(op: ir.Op, in_kernel: bool) -> bool:
    kinds = ir.Place if in_kernel or isinstance(op, ir.Parallel) else (ir.Place, ir.Parallel)
    return any(isinstance(inner, kinds) for inner in _inside(op))


def _summary(op: ir.Op) -> str:
    if isinstance(op, ir.Parallel):
        if not op.space:
            return "one thread"
        return ", ".join(dict.fromkeys(map(output_word, op.outputs)))
    return "read" if isinstance(op, ir.Index) else type(op).__name__.lower()
