"""Which arrays lie in which block, and from which step of the program to which."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.analysis.storage import Homes, is_view
from arrc.ir.printer import output_name
from arrc.ir.traverse import bodies_of, free_vars, walk
from arrc.ir.types import Array, Atom, Var
from arrc.pictures.formulas import Formulas


@dataclass(frozen=True, slots=True)
class Step:
    """A statement that touches arrays, or the start of a body, `depth` bodies deep."""

    what: str
    span: Span | None
    depth: int


@dataclass(eq=False, slots=True)
class Tenant:
    """An array, needed from step `first` to step `last`."""

    name: str
    type: str
    first: int
    last: int


@dataclass(slots=True)
class Buffer:
    size: str
    per_thread: bool
    tenants: list[Tenant] = field(default_factory=list)


@dataclass(slots=True)
class Tenancy:
    steps: list[Step]
    blocks: list[Buffer]

    @property
    def tenants(self) -> list[Tenant]:
        """An array that a loop writes to two blocks in turn is a tenant of both."""
        everyone = (tenant for block in self.blocks for tenant in block.tenants)
        return sorted(dict.fromkeys(everyone), key=lambda tenant: tenant.first)


def tenancy(function: ir.Function) -> Tenancy:
    """Of a function whose memory is explicit."""
    survey = _Survey(function.body)
    survey.visit(function.body, 0)
    survey.step("result", None, 0, function.body.results)
    for result in function.body.results:
        survey.call(result, "result")
    for place, memory in survey.memories.items():
        if times := survey.times.get(place):
            name = survey.show.name(place, survey.names.get(place, ""))
            tenant = Tenant(name, survey.show.type(place.type), min(times), max(times))
            for home in survey.homes.possible(survey.homes.of(memory)):
                if home in survey.blocks:
                    survey.blocks[home].tenants.append(tenant)
    blocks = [block for block in survey.blocks.values() if block.tenants]
    for block in blocks:
        block.tenants.sort(key=lambda tenant: tenant.first)
    return Tenancy(survey.steps, sorted(blocks, key=lambda block: block.tenants[0].first))


class _Places(Homes):
    """Homes that stop at the array that was placed, short of its block."""

    def note(self, statement: ir.Statement) -> None:
        if isinstance(statement.op, ir.Place):
            self.ops[statement.results[0]] = statement.op
        else:
            super().note(statement)


class _Survey:
    """`times` has the steps that need each placed array; `names` the user's name for it."""

    def __init__(self, body: ir.Body) -> None:
        self.homes, self.show = _Places(body), Formulas()
        self.steps: list[Step] = []
        self.blocks: dict[Var, Buffer] = {}
        self.memories: dict[Var, Var] = {}
        self.times: dict[Var, list[int]] = {}
        self.names: dict[Var, str] = {}
        self.in_kernel = False

    def step(self, what: str, span: Span | None, depth: int, used: Iterable[Atom]) -> None:
        self.steps.append(Step(what, span, depth))
        self.need(used)

    def need(self, used: Iterable[Atom]) -> None:
        for array in used:
            for home in self.places(array):
                self.times.setdefault(home, []).append(len(self.steps) - 1)

    def places(self, array: Atom) -> list[Var]:
        homes = self.homes.possible(self.homes.of(array)) if array.is_array else []
        return [home for home in homes if isinstance(self.homes.ops.get(home), ir.Place)]

    def visit(self, block: ir.Body, depth: int) -> None:
        for statement in block.statements:
            op, results = statement.op, statement.results
            if isinstance(op, ir.Alloc):
                rooms = (self.show.type(Array(each.element, each.shape)) for each in op.extents)
                self.blocks[results[0]] = Buffer(" or ".join(rooms), self.in_kernel)
            elif isinstance(op, ir.Place):
                self.memories[results[0]] = op.memory
            elif isinstance(op, ir.Apply):
                self.show.fold(results[0], self.show.expression(op), op.args, uses=1)
            elif not is_view(statement):
                self.work(statement, depth)
            for var in (*(op.state if isinstance(op, ir.Loop) else ()), *results):
                if var.name:
                    self.call(var, var.name)

    def call(self, array: Atom, name: str) -> None:
        """Names the placed arrays that this one may be, unless they have a name."""
        for home in self.places(array):
            self.names.setdefault(home, name)

    def work(self, statement: ir.Statement, depth: int) -> None:
        op, span = statement.op, statement.span
        used = [v for v in free_vars(statement) if v.is_array]
        if not _has_steps_inside(op, self.in_kernel):
            if any(map(self.places, used)):
                self.step(_summary(op), span, depth, used)
            return
        outer, self.in_kernel = self.in_kernel, self.in_kernel or isinstance(op, ir.Parallel)
        if isinstance(op, ir.If):
            for word, side in (("if", op.then), ("else", op.otherwise)):
                self.step(word, span if word == "if" else None, depth, ())
                self.visit(side, depth + 1)
                self.need(side.results)
        else:
            assert isinstance(op, (ir.Loop, ir.Parallel))
            self.step(_summary(op), span, depth, ())
            self.visit(op.body, depth + 1)
            # What one round uses from outside, the next needs too.
            kept = used if isinstance(op, ir.Parallel) else free_vars(op.body)
            self.step("end", None, depth, [*kept, *op.body.results])
        self.in_kernel = outer


def _inside(op: ir.Op) -> Iterator[ir.Op]:
    return (statement.op for block in bodies_of(op) for statement in walk(block))


def _has_steps_inside(op: ir.Op, in_kernel: bool) -> bool:
    kinds = ir.Place if in_kernel or isinstance(op, ir.Parallel) else (ir.Place, ir.Parallel)
    return any(isinstance(inner, kinds) for inner in _inside(op))


def _summary(op: ir.Op) -> str:
    if isinstance(op, ir.Parallel):
        if not op.space:
            return "one thread"
        words = (output_name(each).removesuffix("_comm").replace("_", " ") for each in op.outputs)
        return ", ".join(dict.fromkeys(words))
    return "read" if isinstance(op, ir.Index) else type(op).__name__.lower()
