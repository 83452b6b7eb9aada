"""A function before and after each pass, with one name for each array throughout.

Passes replace variables, but hand on their names. So each array, and each result of a parallel
operation, gets a unique tag for a name when it first appears. At the end, tags become names:

    staged          after fuse                          shown as
    #1 = map …      lo#2, hi#3 = reduce …, reduce …     tmp₁, lo, hi

A tag also remembers the line that defined it, which a fused statement no longer tells.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import repeat

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.traverse import bodies_of, callees, host_statements, renamed, walk
from arrc.ir.types import Atom, Var
from arrc.passes.pipeline import Pass, run_passes
from arrc.passes.remarks import Remark, recording

STAGED = "staged"
_UNNAMED = "tmp"
# Memory that is set aside for an array goes by that array's name.
_UNINITIALISED = (ir.Blank, ir.Place)
_DIGITS = "₀₁₂₃₄₅₆₇₈₉"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The function after the pass `made_by`, or as it was staged.

    `defined_at` has the variables whose names all snapshots share, and where each is defined.
    `callees` are the functions that it calls, directly or not, each after the same pass.
    """

    function: ir.Function
    defined_at: dict[Var, Span | None]
    made_by: Pass | None = None
    remarks: list[Remark] = field(default_factory=list)
    callees: list[Snapshot] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.made_by.name if self.made_by else STAGED

    def names(self) -> Iterator[tuple[Var | ir.Function, str]]:
        functions = (self.function, *callees(self.function))
        yield from ((function, function.name) for function in functions)
        yield from ((var, var.name) for var, _ in bindings(self.function) if var in self.defined_at)

    def spans(self, results: Sequence[Var], otherwise: Span | None) -> list[Span | None]:
        """Where the user defined these results of a statement."""
        return [self.defined_at.get(var) or otherwise for var in results] or [otherwise]


def history(
    function: ir.Function, gpu: bool, disable: Collection[str] = (), until: str | None = None
) -> list[Snapshot]:
    """Snapshots at least as far as the first pass that is named `until`, or else of all passes."""

    @cache
    def compiled(callee: ir.Function, in_kernel: bool) -> list[Snapshot]:
        return _snapshots(callee, gpu, disable, until, in_kernel)

    snapshots = compiled(function, False)
    for position, snapshot in enumerate(snapshots):
        units = [(function, False)]
        for caller, in_kernel in units:
            body = compiled(caller, in_kernel)[position].function.body
            on_host = set() if in_kernel else set(host_statements(body))
            calls = (
                (s.op.function, s not in on_host) for s in walk(body) if isinstance(s.op, ir.Call)
            )
            units += [unit for unit in dict.fromkeys(calls) if unit not in units]
        snapshot.callees.extend(compiled(*unit)[position] for unit in units[1:])
    return snapshots


def _snapshots(
    function: ir.Function, gpu: bool, disable: Collection[str], until: str | None, in_kernel: bool
) -> list[Snapshot]:
    """Of one function: each is compiled separately."""
    tags = _Tags()
    function = replace(function, body=renamed(function.body))  # a copy, whose names may change
    tags.tag(function)
    snapshots = [Snapshot(function, tags.defined_at)]
    with recording() as remarks:
        for each, result in run_passes(function, gpu, disable, in_kernel):
            tags.tag(result)
            snapshots.append(Snapshot(result, tags.defined_at, each, remarks[:]))
            remarks.clear()
            if {until, "kernels"} <= {snapshot.name for snapshot in snapshots}:
                break
    # The last snapshot that all back ends share gets the plainest names.
    shared = snapshots[position_of(snapshots, "kernels") - 1]
    tags.turn_into_names([snapshot.function for snapshot in (shared, *snapshots)])
    return snapshots


def position_of(snapshots: Sequence[Snapshot], name: str) -> int:
    return [snapshot.name for snapshot in snapshots].index(name)


def subscripted(base: str, number: int) -> str:
    return base + str(number).translate(str.maketrans("0123456789", _DIGITS))


def has_subscript(name: str) -> bool:
    return name[-1:] in _DIGITS


def bindings(function: ir.Function) -> Iterator[tuple[Var, ir.Statement | None]]:
    """Every variable, with the statement that binds it or has it as a parameter."""
    yield from ((param, None) for param in function.body.params)
    for statement in walk(function.body):
        params = (param for body in bodies_of(statement.op) for param in body.params)
        yield from ((var, statement) for var in (*params, *statement.results))


class _Tags:
    """`spans` has the span of each tag, and `defined_at` that of each tagged variable."""

    def __init__(self) -> None:
        self.spans: dict[str, Span | None] = {}
        self.defined_at: dict[Var, Span | None] = {}

    def tag(self, function: ir.Function) -> None:
        """Tags what is new. Of variables with one tag, all but one get a tag of their own."""
        bound, seen = list(bindings(function)), set()
        for var, statement in sorted(bound, key=lambda each: each[0] not in self.defined_at):
            op = statement.op if statement and var in statement.results else None
            if var.name not in self.spans:
                is_new = var.is_array or isinstance(op, ir.Parallel)
            else:
                is_new = var.name in seen and not isinstance(op, _UNINITIALISED)
            if is_new:
                span = self.spans.get(var.name) or (statement.span if statement else None)
                var.name = f"{_base(var.name)}#{len(self.spans)}"
                self.spans[var.name] = span
            if var.name in self.spans:
                self.defined_at[var] = self.spans[var.name]
                if not isinstance(op, _UNINITIALISED):
                    seen.add(var.name)

    def turn_into_names(self, functions: Sequence[ir.Function]) -> None:
        names: dict[str, str] = {}
        uses: Counter[str] = Counter()
        for function in functions:
            roles = _roles(function)
            for var, _ in bindings(function):
                if var.name in self.spans and var.name not in names:
                    base = _base(var.name) or roles.get(var) or _UNNAMED
                    if var.is_array and not var.shape and base != _UNNAMED:
                        base += "_dev"  # a scalar that is on the device
                    uses[base] += 1
                    is_plain = uses[base] == 1 and base != _UNNAMED
                    names[var.name] = base if is_plain else subscripted(base, uses[base])
        for var in self.defined_at:
            var.name = names.get(var.name, var.name)


def _base(tag: str) -> str:
    return tag.partition("#")[0]


def _roles(function: ir.Function) -> dict[object, str]:
    """Names for what the user left unnamed, after its use.

    `u′` is the next state of `u`, `u₀` the array that is overwritten to give `u`, and `uᵀ` the one
    whose transpose is `u`.
    """
    roles: dict[object, str] = {}
    for statement in walk(function.body):
        related: list[tuple[Atom, Var, str]] = []
        match op := statement.op:
            case ir.Loop():
                for param, following, last in zip(op.state, op.body.results, statement.results):
                    related += [(following, param, "′"), (last, param, "")]
            case ir.Transpose():
                related.append((op.array, statement.results[0], "ᵀ"))
            case ir.Parallel():
                for channel in op.channels(statement.results):
                    related += zip(channel.output.into, channel.results, repeat("₀"))
        roles |= {atom: base + mark for atom, var, mark in related if (base := _base(var.name))}
    return roles | dict.fromkeys(function.body.results, "result")
