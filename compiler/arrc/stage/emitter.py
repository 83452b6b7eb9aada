"""The IR builder, taught about structured values, attributes and the limit on code growth."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from arrc.diagnostics import CompileError, Span
from arrc.ir import nodes as ir
from arrc.ir.builder import FoldingBuilder
from arrc.ir.prims import LE, MAX
from arrc.ir.types import TRUE, ZERO, Atom, Const, Var
from arrc.stage.values import Value, leaves, rebuild

# Statements emitted and calls inlined, for one entry point or cell.
MAX_WORK = 200_000

Staging = Callable[[], Value]


class Emitter(FoldingBuilder):
    """`attributes` are those around the code being staged, in its callers too."""

    def __init__(self, span: Span | None = None) -> None:
        super().__init__(span)
        self.attributes: frozenset[str] = frozenset()
        self.caller: Span | None = None  # the call whose callee is being inlined
        # The function's own span is no call. A copy tells it from a call at the same place.
        self.entry = self.span = copy.copy(span)
        self.work = 0
        self.in_kernel = False
        self._outermost = self.statements
        self._sizes: dict[Atom, None] = {}  # known here not to be negative, oldest first

    def spend(self) -> None:
        self.work += 1
        if self.work > MAX_WORK:
            raise CompileError(
                f"with its functions inlined, this code has more than {MAX_WORK:,} operations",
                self.span,
                "A `loop` does not grow with the number of rounds, as repeated calls do.",
            )

    def add(self, results: Sequence[Var], op: ir.Op) -> tuple[Var, ...]:
        self.spend()
        for result in results:
            if result.is_array:
                self.assume_sizes(result.shape)
        return super().add(results, op)

    # Where code goes, and under which attributes

    def at(self, span: Span) -> None:
        """Code from the prelude keeps the span of the user's call."""
        if not span.source.library:
            self.span = span.called_from(self.caller)

    @contextmanager
    def nested(self) -> Iterator[list[ir.Statement]]:
        span, known = self.span, len(self._sizes)
        try:
            with super().nested() as statements:
                yield statements
        finally:
            while len(self._sizes) > known:
                self._sizes.popitem()
        self.span = span

    @contextmanager
    def outermost(self) -> Iterator[None]:
        """Emits at the top of the function, before the statement that is under construction."""
        span, inner = self.span, (self.statements, self.attributes, self._sizes)
        self.statements, self.attributes, self._sizes = self._outermost, frozenset(), {}
        caller, self.caller = self.caller, None
        try:
            with self.kernel(False):
                yield
        finally:
            self.statements, self.attributes, self._sizes = inner
            self.caller = caller
        self.span = span

    @contextmanager
    def in_function(self, span: Span | None) -> Iterator[None]:
        """For a body that many calls share, and that therefore knows nothing of this one."""
        outer = self.entry, self.span, self.caller, self._sizes
        self.entry = self.span = copy.copy(span)
        self.caller, self._sizes = None, {}
        try:
            with self.under(self.attributes - {"noinline", "inline"}), self.kernel(False):
                yield
        finally:
            self.entry, self.span, self.caller, self._sizes = outer

    @contextmanager
    def kernel(self, inside: bool = True) -> Iterator[None]:
        outer, self.in_kernel = self.in_kernel, inside
        try:
            yield
        finally:
            self.in_kernel = outer

    @contextmanager
    def under(self, attributes: frozenset[str]) -> Iterator[None]:
        outer, self.attributes = self.attributes, attributes
        try:
            yield
        finally:
            self.attributes = outer

    @property
    def unsafe(self) -> bool:
        return "unsafe" in self.attributes

    # Sizes

    def at_most(self, a: Atom, b: Atom) -> Atom:
        """Of integers."""
        return TRUE if a == b or (a == ZERO and b in self._sizes) else self.apply(LE, a, b)

    def assume_sizes(self, sizes: Sequence[Atom]) -> None:
        self._sizes.update((size, None) for size in sizes if isinstance(size, Var))

    def checked_size(self, size: Atom) -> Atom:
        """Fails if the size is negative."""
        self.require(self.at_most(ZERO, size), "an array cannot have the negative size ", size)
        self.assume_sizes([size])
        return self.clamped_size(size)

    def clamped_size(self, size: Atom) -> Atom:
        """For a dimension that may have no element, so that a negative size is no error."""
        return size if size in self._sizes else self.apply(MAX, size, ZERO)

    # Structured values

    def capture(self, stage: Staging, *params: Var) -> tuple[ir.Body, Value]:
        """What `stage` emits, as a body, and the value whose leaves the body returns."""
        with self.nested() as statements:
            value = stage()
        return ir.Body(params, tuple(statements), tuple(leaves(value))), value

    def choose(self, condition: Atom, then: Staging, otherwise: Staging) -> Value:
        if isinstance(condition, Const):
            return then() if condition.value else otherwise()
        (first, value), (second, _) = self.capture(then), self.capture(otherwise)
        return rebuild(value, self.branch(condition, first, second))

    def array(self, items: Sequence[Value]) -> Value:
        """An array of one or more items."""
        return rebuild(items[0], map(self._column, zip(*map(leaves, items))))

    def _column(self, items: tuple[Atom, ...]) -> Var:
        known = [item.value for item in items if isinstance(item, Const)]
        if len(known) < len(items):
            return self.emit(ir.Literal(items))
        return self.emit(ir.Constant(np.array(known, items[0].scalar.dtype)))
