"""The expression graph that tracing builds: IR statements that belong to no body yet.

A body in it has parameters and results, but no statements. A value that Python uses twice is one
variable, and the statement that makes it is one node. Nodes are kept in the order of their making,
so each comes after all that it uses, and no traversal needs recursion.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray

from arrc.diagnostics import ShapeError, Span
from arrc.ir import nodes as ir
from arrc.ir.builder import Body, FoldingBuilder, operands
from arrc.ir.prims import LE, Prim
from arrc.ir.traverse import map_parts
from arrc.ir.types import FALSE, I64, ONE, TRUE, ZERO, Array, Atom, Const, Var, as_var
from arrc.tracing import GRAPH
from arrc.tracing.assumptions import Assumptions
from arrc.tracing.source_spans import SpanFinder, TracingError
from arrc.tracing.work import Check
from arrc.values.leaves import element_type

Shape = tuple[Atom, ...]


# An array of one value that is larger than this is filled at run time.
_MAX_UNIFORM_CONSTANT = 64
MAX_NODES = 400_000


class Retrace(BaseException):
    """The `Plan` has changed, so tracing starts again."""


@dataclass(slots=True)
class Plan:
    """What earlier attempts to trace a function have found, by the sites that make arrays.

    The NumPy arrays from a `lifted` site are traced from the start, as compiled code writes to
    them. For those from an `exact` site, the code tracks which other arrays they are. It `unrolls`
    all loops of constant length if it is to show what happens without sharing. It calls into the
    installed `packages`. The Python lists from the sites in `lists` are arrays; None forbids that.
    """

    unrolls: bool
    lifted: set[Hashable] = field(default_factory=set)
    exact: set[Hashable] = field(default_factory=set)
    packages: set[str | None] = field(default_factory=set)
    lists: set[int] | None = field(default_factory=set)


@dataclass(eq=False, slots=True)
class Scope:
    """The function, or one tracing of a lambda, branch or loop in it, `level` deep.

    For a branch or a loop of Python's, `owner` is the lambda or function that it belongs to. In
    the lambdas of `ops`, a computed index does not count `from_end`. The body of a `for` has
    its counter and count in `loop`, and `is_kept` if this tracing of it became the code.
    """

    graph: Graph
    level: int
    span: Span | None
    owner: Scope | None = None
    from_end: bool = True
    parent: Scope | None = None
    loop: tuple[Var, Atom] | None = None
    is_open: bool = True
    is_kept: bool = False

    @property
    def function(self) -> Scope:
        return self.owner or self


@dataclass(eq=False, slots=True)
class Node:
    """`level` is that of the scope that made it. What is `implicit` the user did not write.

    Work from outside may sink into the branches of a `lazy` node.
    """

    statement: ir.Statement
    level: int
    implicit: bool = False
    lazy: bool = False


@dataclass(frozen=True, slots=True)
class Elementwise:
    """How an array's elements follow from those of `operands`, in so many `steps` in all."""

    rule: Callable[..., Atom]
    operands: tuple[Atom, ...]
    span: Span | None
    steps: int


def owner_of(data: NDArray[Any]) -> NDArray[Any]:
    while isinstance(data.base, np.ndarray):
        data = data.base
    return data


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

    `versions` has the contents of each `views.Base` that has been written, or None if they are not
    known. `accesses` lists the reads and writes, and `slabs` redirects them in a parallel loop.
    `reordered` says that the current operation has read an array whose axes may be permuted.
    """

    def __init__(
        self, params: Sequence[Var], assumptions: Assumptions, places: SpanFinder, plan: Plan
    ) -> None:
        super().__init__()
        self.assumptions, self.places, self.plan = assumptions, places, plan
        self.scope = self.root = Scope(self, 0, None)
        self.nodes: list[Node] = []
        self.makers: dict[Var, Node] = {}
        self.sizes: set[Atom] = {dim for param in params for dim in param.shape}
        self.combinations: dict[Atom, tuple[str, Sequence[Atom]]] = {}
        self.elementwise: dict[Atom, Elementwise] = {}
        self.versions: dict[Any, Atom | None] = {}
        self.accesses: list[Any] = []
        self.slabs: dict[Any, Callable[[Any], Any]] = {}
        self.reordered = False
        self.last_values: dict[Var, Atom] = {}  # of loop counters, which start at 0
        self.magnitudes: dict[Atom, int] = {}  # of Python's integers, in bits
        self.sites: dict[int, tuple[NDArray[Any], Hashable]] = {}  # of NumPy's arrays, by address
        self.lists: dict[int, tuple[list[Any], int]] = {}  # Python's, by address, with their sites
        self.low_bits: dict[Atom, Atom] = {}  # of Python's integers that may pass 64 bits
        self.depth = 0  # of calls of the registry's functions
        self.draws: list[Any] | None = None
        self.generators: dict[Any, str] = {}  # of random numbers, with their states
        self.memo: dict[Hashable, Any] = {}
        self._ages: dict[Atom, int] = {}
        self._expansions: dict[Atom, tuple[Atom, Sequence[int | None]]] = {}
        self._levels: dict[Atom, int] = {}  # bit k: it depends on a parameter of the kth lambda
        self._formulas: dict[object, Atom] = {}
        self._constants: dict[Hashable, Atom] = {}

    def fail(self, message: str, *hints: str) -> NoReturn:
        raise TracingError(message, self.span, *hints)

    def add(self, results: Sequence[Var], op: ir.Op) -> tuple[Var, ...]:
        node = Node(ir.Statement(tuple(results), op, self.span), self.scope.level)
        self.nodes.append(node)
        if len(self.nodes) > MAX_NODES:
            self.fail(
                f"this code has more than {MAX_NODES:,} operations",
                "A comprehension is unrolled, and so is a loop that changes a list.",
            )
        levels = self._levels_of(operands(op)) & ((2 << node.level) - 1)
        for result in results:
            self.makers[result], self._levels[result] = node, levels
            self.sizes.update(result.shape)
            self.age(result)
        if isinstance(op, ir.Apply):
            self.assumptions.note(results[0], op)
        return node.statement.results

    def definition(self, atom: Atom) -> ir.Op | None:
        node = self.makers.get(atom) if isinstance(atom, Var) else None
        return node.statement.op if node else None

    def age(self, var: Var) -> int:
        """A variable comes after all that it depends on."""
        return self._ages.setdefault(var, len(self._ages))

    def is_visible(self, var: Var) -> bool:
        """Whether a variable can be used in the current scope, although a deeper one made it."""
        level, node = self.scope.level, self.makers.get(var)
        outer = not self.varies([var], level) and (node is None or node.level <= level)
        return outer or self.assumptions.example(var) is not None

    def merge_equals(self, node: Node) -> None:
        """Replaces the atoms in a node by those that stand for them."""

        def in_body(body: ir.Body) -> ir.Body:
            self.merge_sizes(body.params)
            return ir.Body(body.params, (), tuple(map(merged, body.results)))

        merged, old = self.assumptions.representative, node.statement
        self.merge_sizes(old.results)
        node.statement = ir.Statement(old.results, map_parts(old.op, merged, in_body), old.span)

    def merge_sizes(self, binders: Iterable[Var]) -> None:
        for var in binders:
            if var.shape:
                var.type = Array(var.scalar, tuple(map(self.assumptions.representative, var.shape)))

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

    def new_scope(self, params: Sequence[Var] = (), statement: bool = False) -> Scope:
        """For a lambda, or for the body of a Python `statement`."""
        outer = self.scope
        owner = outer.function if statement else None
        for param in params:
            self._levels[param] = 2 << outer.level
            self.sizes.update(param.shape)
            self.age(param)
        return Scope(self, outer.level + 1, self.span, owner, outer.from_end, outer)

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope, scope.is_open = self.scope, scope, True
        try:
            yield
        finally:
            self.scope, scope.is_open = outer, False

    def body(self, params: Sequence[Var], build: Body) -> ir.Body:
        """Traces a lambda."""
        with self.inside(self.new_scope(params)):
            return ir.Body(tuple(params), (), tuple(build(*params)))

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
        results = self.branch(condition, *(ir.Body((), (), tuple(side)) for side in (then, other)))
        self.nodes[-1].lazy = True
        return results

    def element(self, array: Atom, index: Sequence[Atom]) -> Atom:
        """The element or the row at an index that is known to be in bounds."""
        if array in self._expansions and len(index) == len(array.shape):
            array, axes = self._expansions[array]
            index = [i for i, axis in zip(index, axes) if axis is not None]
        if not index:
            return array
        result = self.index(array, *index)
        self.makers[result].implicit = True
        return result

    def expanded(self, array: Atom, axes: Sequence[int | None]) -> Atom:
        """The array with a new axis of size 1 for each None. Reading an element skips them."""
        if None not in axes:
            return array
        sizes = iter(array.shape)
        shape = tuple(ONE if axis is None else next(sizes) for axis in axes)
        source = as_var(array) if array.shape else self.emit(ir.Replicate(ONE, array))
        result = self.emit(ir.Reshape(source, shape))
        self._expansions[result] = array, axes
        return result

    def constant(self, data: NDArray[Any]) -> Atom:
        """One copy of what an array holds now, however often the function mentions it."""
        scalar = element_type(data.dtype, "this value")
        if not data.ndim:
            return Const(scalar, data[()])
        raw = data.astype(scalar.dtype, copy=False).tobytes()
        key = scalar, data.shape, raw
        if key in self._constants:
            return self._constants[key]
        outer, self.scope = self.scope, self.root
        if data.size > _MAX_UNIFORM_CONSTANT and raw == raw[: scalar.size] * data.size:
            shape = tuple(Const(I64, n) for n in data.shape)
            self._constants[key] = self.nest(shape, lambda *_: [Const(scalar, data.flat[0])])[0]
        else:
            frozen = np.frombuffer(raw, scalar.dtype).reshape(data.shape)
            self._constants[key] = self.emit(ir.Constant(frozen))
        self.scope, self.nodes[-1].implicit = outer, True
        return self._constants[key]

    def make_writable(self, data: NDArray[Any]) -> NoReturn:
        """Starts again, so that a NumPy array which the function has made is traced this time."""
        _, site = self.sites.get(id(owner_of(data)), (None, None))
        if site is not None and site not in self.plan.lifted:
            self.plan.lifted.add(site)
            raise Retrace
        self.fail(
            "this writes to a NumPy array from outside the function", "Pass it as an argument."
        )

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
        a, b = map(self.assumptions.representative, (a, b))
        if self._congruent(a, b, 8):
            return TRUE
        return self.assumptions.settle(super().equal(a, b))

    def _congruent(self, a: Atom, b: Atom, depth: int) -> bool:
        """Whether two formulas are the same, but for parts that are settled to be equal."""
        if a == b:
            return True
        if (example := self.assumptions.example(a)) and example == self.assumptions.example(b):
            self.assumptions.settle(super().equal(a, b))
            self.assumptions.merge(a, b)
            return True
        x, y = self.definition(a), self.definition(b)
        if not (depth and isinstance(x, ir.Apply) and isinstance(y, ir.Apply)):
            return False
        pairs = zip(x.args, y.args)
        alike = (x.prim, x.type) == (y.prim, y.type)
        return alike and all(self._congruent(*pair, depth - 1) for pair in pairs)

    def checked(self, value: Atom, condition: Atom, *message: str | Atom) -> Atom:
        """`value`, which fails where it is needed unless `condition` holds."""
        condition = self.assumptions.settle(condition)
        if condition == TRUE:
            return value
        check = Check(value, condition, message)
        return self.add([Var(value.type)], cast(ir.Op, check))[0]

    def insist(self, condition: Atom, message: str) -> None:
        """A check that is made even if no value needs it.

        Each is a write to one hidden variable, which keeps it in the code and in order.
        """
        token = self.memo["checks"]
        if (passed := self.checked(old := token.read(self), condition, message)) is not old:
            token.write(self, self.emit(ir.Same(passed, opaque=True)))

    def throw(self, error: Exception) -> NoReturn:
        """In a branch that data decides, this becomes a failure of the compiled code."""
        self.memo["raised"] = error, self.places.here()[0]
        raise error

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
