"""The IR as text: in full for the `ir` view, and with formulas for the `passes` view."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.printer import Printer
from arrc.ir.traverse import bodies_of
from arrc.ir.types import Var
from arrc.pictures.formulas import Formulas, is_formula, local_uses
from arrc.pictures.history import Snapshot
from arrc.pictures.lines import where


def full_listing(snapshot: Snapshot) -> str:
    return "\n".join(_listing(lambda each: _Locating(each, snapshot.function.span), snapshot))


def short_listing(snapshot: Snapshot) -> list[str]:
    return _listing(_Folding, snapshot)


def _listing(printer: Callable[[Snapshot], Printer], snapshot: Snapshot) -> list[str]:
    functions = (printer(each).function(each.function) for each in (*snapshot.callees, snapshot))
    return [line for lines in functions for line in ("", *lines)][1:]


class _Locating(Printer):
    """Cites the user's line at each statement that has a body, and at each of several outputs."""

    def __init__(self, snapshot: Snapshot, home: Span | None) -> None:
        super().__init__()
        self.snapshot, self.home = snapshot, home
        for var, name in snapshot.names():
            self.names[var], self.uses[name] = name, 1
        self.is_fused = False

    def statement(self, statement: ir.Statement) -> Iterator[str]:
        lines = super().statement(statement)
        if not bodies_of(statement.op):
            yield from lines
            return
        spans = self.snapshot.spans(statement.results, statement.span)
        outer, self.is_fused = self.is_fused, len({span and span.line for span in spans}) > 1
        yield from self.cited(lines, where(spans, self.home))
        self.is_fused = outer

    def channel(self, channel: ir.Channel) -> Iterator[str]:
        spans = self.snapshot.spans(channel.results, None) if self.is_fused else []
        return self.cited(super().channel(channel), where(spans, self.home))

    def cited(self, lines: Iterator[str], place: str) -> Iterator[str]:
        if place:
            yield f"{next(lines)}  -- {place}"
        yield from lines


class _Folding(Formulas):
    """Leaves out temporaries of one use, so that two listings differ only where it matters."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.use_counts: Counter[Var] = Counter()

    def body(self, body: ir.Body, word: str = "yield") -> Iterator[str]:
        self.use_counts.update(local_uses(body))
        return super().body(body, word)

    def statement(self, statement: ir.Statement) -> Iterator[str]:
        op, results = statement.op, statement.results
        if is_formula(statement) and len(results) == 1:
            formula = self.expression(op)
            if not self.fold(results[0], formula, (), int(self.use_counts[results[0]] == 1)):
                yield f"{self.name(results[0])} = {formula.text}"
            return
        for result in results:
            self.name(result)
        with self.scope():
            if isinstance(op, ir.Parallel):
                self.name_indices(op.body.params)
            elif isinstance(op, ir.Loop) and op.count:
                self.name_indices([op.counter])
            yield from super().statement(statement)

    def channel(self, channel: ir.Channel) -> Iterator[str]:
        output = channel.output
        if not isinstance(output, (ir.Reduce, ir.Scan, ir.Hist)):
            yield from super().channel(channel)
            return
        with self.scope():
            self.name_operands(output.operator)
            first, *rest = super().channel(channel)
        if len(rest) == 1:
            first, rest = f"{first} -> {rest[0].removeprefix('  yield ')}", []
        yield from (first, *rest)

    def subscripts(self, subscripts: Iterable[ir.Subscript]) -> str:
        """Keeps the `?` of a checked position."""
        return Printer.subscripts(self, subscripts)
