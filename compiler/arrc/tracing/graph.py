"""The expression graph that tracing builds: IR statements that belong to no body yet.

A body in it has parameters and results, but no statements. A value that Python uses twice is one
variable, and the statement that makes it is one node. Nodes are kept in the order of their making,
so each comes after all that it uses, and no traversal needs recursion.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from arrc.diagnostics import ShapeError, Span
from arrc.ir import nodes as ir
from arrc.ir.builder import Body, FoldingBuilder, operands
from arrc.ir.prims import LE, Prim
from arrc.ir.types import FALSE, I64, TRUE, ZERO, Atom, Const, Var
from arrc.tracing import GRAPH
from arrc.tracing.assumptions import Assumptions
from arrc.tracing.source_spans import SpanFinder, TracingError
from arrc.tracing.work import Check

Shape = tuple[Atom, ...]


@dataclass(eq=False, slots=True)
class Scope:
    """The function, or one call of a lambda in it. `level` counts the lambdas around it."""

    graph: Graph
    level: int
    span: Span | None
    is_open: bool = True


@dataclass(eq=False, slots=True)
class Node:
    """`level` is that of the scope that made it. What is `implicit` the user did not write."""

    statement: ir.Statement
    level: int
    implicit: bool = False


@dataclass(frozen=True, slots=True)
class Elementwise:
    """How an array's elements follow from those of `operands`, in so many `steps` in all."""

    rule: Callable[..., Atom]
    operands: tuple[Atom, ...]
    span: Span | None
    steps: int


def current() -> Graph:
    graph: Graph | None = GRAPH.get()
    if graph is None:
        raise TracingError(
            "traced values and `ops` work only inside a function that `jit` is compiling",
            SpanFinder().here()[0],
            "Put this in a function under `@jit`, and return the values that you need outside.",
        )
    return graph


class Graph(FoldingBuilder):
    """`sizes` are the atoms known not to be negative: those that some array has in its shape.

    `combinations` says which variables are the sum, the maximum and so on of two others, and
    `elementwise` has the definitions of the arrays whose elements can fail one by one.
    """

    def __init__(self, params: Sequence[Var], assumptions: Assumptions, places: SpanFinder) -> None:
        super().__init__()
        self.assumptions, self.places = assumptions, places
        self.scope = Scope(self, 0, None)
        self.nodes: list[Node] = []
        self.makers: dict[Var, Node] = {}
        self.sizes: set[Atom] = {dim for param in params for dim in param.shape}
        self.combinations: dict[Atom, tuple[str, Sequence[Atom]]] = {}
        self.elementwise: dict[Atom, Elementwise] = {}
        self._levels: dict[Atom, int] = {}  # bit k: it depends on a parameter of the kth lambda
        self._formulas: dict[object, Atom] = {}
        self._constants: dict[int, tuple[object, Var]] = {}

    def fail(self, message: str, *hints: str) -> NoReturn:
        raise TracingError(message, self.span, *hints)

    def add(self, results: Sequence[Var], op: ir.Op) -> tuple[Var, ...]:
        node = Node(ir.Statement(tuple(results), op, self.span), self.scope.level)
        self.nodes.append(node)
        levels = self._levels_of(operands(op)) & ((2 << node.level) - 1)
        for result in results:
            self.makers[result], self._levels[result] = node, levels
            self.sizes.update(result.shape)
        if isinstance(op, ir.Apply):
            self.assumptions.note(results[0], op)
        return node.statement.results

    def _levels_of(self, atoms: Iterable[Atom]) -> int:
        levels = 0
        for atom in atoms:
            if isinstance(atom, Var):
                levels |= self._levels.get(atom, 0)
        return levels

    def varies(self, atoms: Iterable[Atom], level: int) -> bool:
        """Whether any atom depends on a parameter of a lambda that is deeper than `level`."""
        return self._levels_of(atoms) >> (level + 1) != 0

    # Lambdas and branches

    def body(self, params: Sequence[Var], build: Body) -> ir.Body:
        """Traces a lambda."""
        outer = self.scope
        self.scope = scope = Scope(self, outer.level + 1, self.span)
        self._levels.update(dict.fromkeys(params, 1 << scope.level))
        self.sizes.update(dim for param in params for dim in param.shape)
        try:
            return ir.Body(tuple(params), (), tuple(build(*params)))
        finally:
            self.scope, scope.is_open = outer, False

    def nest(self, space: Shape, build: Body, index: Shape = ()) -> Sequence[Atom]:
        """Arrays of `build(*index)`, with one `Parallel` for each axis, if there is any."""
        if not space:
            return build(*index)
        body = self.body([Var(I64, "i")], lambda i: self.nest(space[1:], build, (*index, i)))
        if self.varies((size for row in body.results for size in row.shape), self.scope.level):
            self.fail(
                "the lambda returns arrays whose shape depends on its arguments",
                "All rows of an array have one shape. Reduce each to a scalar, or pad it.",
            )
        return self.parallel(space[:1], body, [ir.Map()] * len(body.results))

    def choose(self, condition: Atom, then: Sequence[Atom], other: Sequence[Atom]) -> Shape:
        """An `If`, into whose branches will go the work that only they need."""
        if isinstance(condition, Const):
            return tuple(then if condition.value else other)
        return self.branch(condition, *(ir.Body((), (), tuple(side)) for side in (then, other)))

    def element(self, array: Atom, index: Sequence[Atom]) -> Atom:
        """The element or the row at an index that is known to be in bounds."""
        if not index:
            return array
        result = self.index(array, *index)
        self.makers[result].implicit = True
        return result

    def constant(self, key: object, data: Callable[[], NDArray[Any]]) -> Var:
        """One copy of a Python object's data, however often the function mentions it."""
        if id(key) not in self._constants:
            copy = np.array(data(), order="C")
            copy.flags.writeable = False
            array = self.emit(ir.Constant(copy))
            self.makers[array].level, self.makers[array].implicit = 0, True
            self._constants[id(key)] = key, array
        return self._constants[id(key)][1]

    # Arithmetic on sizes and positions, where the same formula gives the same atom

    def formula(self, prim: Prim, *args: Atom | int) -> Atom:
        atoms = tuple(Const(I64, arg) if isinstance(arg, int) else arg for arg in args)
        return self._once((prim, atoms), lambda: self.apply(prim, *atoms))

    def _once(self, key: object, make: Callable[[], Atom]) -> Atom:
        if key not in self._formulas:
            known = len(self.nodes)
            self._formulas[key] = make()
            for node in self.nodes[known:]:
                node.implicit = True
        return self._formulas[key]

    def equal(self, a: Atom, b: Atom) -> Atom:
        """Whether two sizes are equal: a constant, if the arguments at hand can tell."""
        answer = self.assumptions.settle(super().equal(a, b))
        if answer == TRUE:
            self.assumptions.merge(a, b)
        return answer

    def checked(self, value: Atom, condition: Atom, *message: str | Atom) -> Atom:
        """`value`, which fails where it is needed unless `condition` holds."""
        condition = self.assumptions.settle(condition)
        if condition == TRUE:
            return value
        check = Check(value, condition, message)
        return self.add([Var(value.type)], cast(ir.Op, check))[0]

    def size(self, count: Atom) -> Atom:
        """`count`, checked to be fit for a size."""
        if count in self.sizes:
            return count
        fits, complaint = self.formula(LE, ZERO, count), "an array cannot have the negative size "
        return self._once(("size", count), lambda: self.checked(count, fits, complaint, count))

    def raise_if_certain_to_fail(self, statement: ir.Statement) -> None:
        """Raises now what a check that is sure to be made would raise, after compiling."""
        op: object = statement.op
        if isinstance(op, Check) and op.condition == FALSE:
            parts = [p if isinstance(p, str) else self.assumptions.example(p) for p in op.message]
            if None not in parts:
                words = (str(p.value) if isinstance(p, Const) else str(p) for p in parts)
                raise ShapeError("".join(words), statement.span)
