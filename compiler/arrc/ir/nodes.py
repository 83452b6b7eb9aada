"""One IR for every pass: first-order, monomorphic, in flat A-normal form.

A `Body` binds parameters, runs statements and returns atoms. It serves as a function's body, a
branch, a loop's body and a lambda. Each variable is bound exactly once. There are no tuples: a
statement has several results, and an array of pairs is a pair of arrays.

Sizes. An array's type gives its true shape, in atoms that are in scope. Sizes that must agree (two
branches' results, a row and its destination) agree at run time but need not be the same atom. A
size that a branch, loop or filter decides is an ordinary i64 result of that same statement.

Parallelism. `Parallel` is the only parallel operation. Its body is a function of an *index*, reads
arrays by plain indexing, and hands its results to *outputs*, which collect, reduce, scan, filter,
scatter or bin them. Fusing two operations therefore just joins their bodies and their outputs, and
a kernel is a `Parallel` that is not inside another.

Failure. An operation makes its own checks (an index, a divisor), and they go if it is dead.
`Assert` and `Trace` stay as long as their body does. Statements after an `Assert` may rely on it,
as an unchecked index relies on the branches around it. So a statement may always sink, but only
one that is total may rise to where it might not have run.

Consumption. `Update` and the outputs that have an `into` overwrite that array, and the old array
and its aliases are not used again; a loop consumes an initial value if its body consumes that
parameter. `Same`, `Index`, `Transpose`, `Reshape`, branches and loops return aliases. A call
consumes and aliases what its callee's `Summary` says. Other parameters, a `Constant`, and whatever
a parallel body did not create are never consumed.

Memory. After `allocate`, arrays come only from parameters, calls, `Constant` and `Place`; an output
that makes arrays has an `into`; and the order of statements matters, since buffers are reused. Code
generation releases a buffer after its last use. On a GPU, arrays live on the device and scalars on
the host: there, a scalar `Index` outside a kernel is a blocking read, and a scalar that stays on
the device is an array of rank 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

from arrc.diagnostics import Span
from arrc.ir.prims import Prim
from arrc.ir.types import Atom, Scalar, Var


class Node:
    """A part of a statement. `traverse` finds the variables and bodies in its fields."""

    __slots__ = ()
    __match_args__: tuple[str, ...] = ()


@dataclass(eq=False, slots=True)
class Statement:
    """Treated as immutable; `known_free` is the cache of `traverse.free_vars`."""

    results: tuple[Var, ...]
    op: Op
    span: Span | None = None
    known_free: dict[Var, None] | None = field(default=None, init=False, repr=False)


@dataclass(eq=False, slots=True)
class Body:
    """Treated as immutable; `known_free` is the cache of `traverse.free_vars`."""

    params: tuple[Var, ...]
    statements: tuple[Statement, ...]
    results: tuple[Atom, ...]
    known_free: dict[Var, None] | None = field(default=None, init=False, repr=False)


@dataclass(frozen=True, slots=True)
class Summary:
    """All that a caller knows of a function, besides the types of its parameters and results.

    It may overwrite the parameters at the positions in `consumes`. `aliases` has, for each result,
    the parameters and earlier results that it may share memory with; results are numbered after
    the parameters. `effects` and `has_arrays` cover its callees too. It is `recursive` if it may
    call itself. A `constant` has no parameters, and results that must not be overwritten.
    """

    consumes: frozenset[int] = frozenset()
    aliases: tuple[frozenset[int], ...] = ()
    effects: int = 0
    has_arrays: bool = False
    recursive: bool = False
    constant: bool = False


@dataclass(frozen=True, slots=True)
class Routine:
    """A routine of NumPy's that computes what a function's body does (`passes/foreign/`).

    It takes the parameters at the positions in `operands`, and then fills the results. `complex`
    says which of those are pairs of parts. A function that `is_stub` runs it in place of a body.
    """

    name: str
    operands: tuple[int, ...]
    complex: tuple[bool, ...]
    is_stub: bool = False


@dataclass(eq=False, slots=True, weakref_slot=True)
class Function:
    """A body without free variables. It is immutable once staging has tied its recursive calls.

    A variable in a parameter's shape that is not itself a parameter is one of the function's
    `sizes`. Python binds it from the arguments, and verifies repeated and constant sizes. A callee
    has none, and each size of its results is a constant, a parameter or a result.

    `cache` keeps what has been derived from it, such as its machine code.
    """

    name: str
    body: Body
    span: Span | None = None
    summary: Summary = Summary()
    foreign: Routine | None = None
    cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in self.__match_args__} | {"cache": {}}

    @property
    def consumed(self) -> list[Var]:
        return [self.body.params[k] for k in sorted(self.summary.consumes)]

    @property
    def sizes(self) -> tuple[Var, ...]:
        dims = (dim for param in self.body.params for dim in param.shape)
        unbound = (d for d in dims if isinstance(d, Var) and d not in self.body.params)
        return tuple(dict.fromkeys(unbound))


# Scalars and effects


@dataclass(frozen=True, slots=True)
class Same(Node):
    """Another name for an atom. Nothing is simplified or fused across one that is `opaque`."""

    value: Atom
    opaque: bool = False


@dataclass(frozen=True, slots=True)
class Apply(Node):
    """A primitive operation, whose result has `type`."""

    prim: Prim
    args: tuple[Atom, ...]
    type: Scalar


@dataclass(frozen=True, slots=True)
class Call(Node):
    """A call of a function as it was staged. Each function goes through the passes on its own."""

    function: Function
    args: tuple[Atom, ...]


@dataclass(frozen=True, slots=True)
class Assert(Node):
    """Fails unless `condition` holds. The message's atoms are integers."""

    condition: Atom
    message: tuple[str | Atom, ...]


@dataclass(frozen=True, slots=True)
class Trace(Node):
    """Prints `label: value`. Compiled code prints only outside kernels."""

    label: str
    value: Atom


# Views and updates


@dataclass(frozen=True, slots=True)
class Slice(Node):
    """The `count` positions `start`, `start + step`, ...; known to be within bounds."""

    start: Atom
    count: Atom
    step: Atom


@dataclass(frozen=True, slots=True)
class Checked(Node):
    """A position that fails if it is out of bounds. A bare atom is known to be within them."""

    position: Atom


Subscript: TypeAlias = Atom | Checked | Slice


@dataclass(frozen=True, slots=True)
class Index(Node):
    """An element, or a view if dimensions remain. Subscripts are i64, for leading dimensions."""

    array: Var
    subscripts: tuple[Subscript, ...]


@dataclass(frozen=True, slots=True)
class Update(Node):
    """`array` with that element or view overwritten by `value`, which does not alias it.

    With `combine`, one element becomes `combine(element, value)`: see `Accumulator`.
    """

    array: Var
    subscripts: tuple[Subscript, ...]
    value: Atom
    combine: Prim | None = None


@dataclass(frozen=True, slots=True)
class Transpose(Node):
    """A view whose dimension `k` is the array's dimension `order[k]`."""

    array: Var
    order: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Reshape(Node):
    """The same elements in row-major order. At the same rank it only renames equal sizes."""

    array: Var
    shape: tuple[Atom, ...]


# New arrays. Sizes are known not to be negative.


@dataclass(frozen=True, slots=True)
class Iota(Node):
    count: Atom


@dataclass(frozen=True, slots=True)
class Replicate(Node):
    count: Atom
    value: Atom


@dataclass(frozen=True, slots=True)
class Concat(Node):
    """Joins arrays along their first dimension; `count` is the sum of their lengths."""

    arrays: tuple[Var, ...]
    count: Atom


@dataclass(frozen=True, slots=True)
class Copy(Node):
    array: Var


@dataclass(frozen=True, slots=True)
class Literal(Node):
    """An array of one or more scalars or rows."""

    elements: tuple[Atom, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Constant(Node):
    """Read-only data, C-contiguous and of rank 1 or more."""

    data: NDArray[Any]


@dataclass(frozen=True, slots=True)
class Blank(Node):
    """An array whose elements are written before they are read, if it has any."""

    element: Scalar
    shape: tuple[Atom, ...]


# Memory


@dataclass(frozen=True, slots=True)
class Extent(Node):
    """Room for one array."""

    element: Scalar
    shape: tuple[Atom, ...]


@dataclass(frozen=True, slots=True)
class Alloc(Node):
    """A buffer as large as the largest extent. A negative size counts as zero."""

    extents: tuple[Extent, ...]


@dataclass(frozen=True, slots=True)
class Place(Node):
    """A row-major array at the start of a buffer: `Blank` with its memory made explicit."""

    memory: Var
    element: Scalar
    shape: tuple[Atom, ...]


# Control


@dataclass(frozen=True, slots=True)
class If(Node):
    condition: Atom
    then: Body
    otherwise: Body


@dataclass(frozen=True, slots=True)
class Loop(Node):
    """Repeats `body`, which takes a counter and the state and returns the next state.

    It ends after `count` rounds (the counter has that type, or i64), or before a round in which
    the bool at position `condition` of the state is false. Exactly one of the two is given.
    """

    count: Atom | None
    condition: int | None
    initial: tuple[Atom, ...]
    body: Body

    @property
    def counter(self) -> Var:
        return self.body.params[0]

    @property
    def state(self) -> tuple[Var, ...]:
        return self.body.params[1:]


# The outputs of a parallel operation. Each `takes` some of the body's results and `gives` some of
# the statement's. An operator takes its left operands and then its right ones.


@dataclass(frozen=True, slots=True)
class Map(Node):
    """Collects a scalar or a row for each point of the space."""

    into: tuple[Var, ...] = ()

    @property
    def takes(self) -> int:
        return 1

    gives = takes


@dataclass(frozen=True, slots=True)
class Reduce(Node):
    """Combines along the last axis, in order unless `commutative`.

    With one axis it gives scalars, or arrays of rank 0 if they stay on the device.
    """

    operator: Body
    neutral: tuple[Atom, ...]
    commutative: bool = False
    into: tuple[Var, ...] = ()

    @property
    def takes(self) -> int:
        return len(self.neutral)

    gives = takes


@dataclass(frozen=True, slots=True)
class Scan(Node):
    """Inclusive prefixes along the last axis."""

    operator: Body
    neutral: tuple[Atom, ...]
    into: tuple[Var, ...] = ()

    @property
    def takes(self) -> int:
        return len(self.neutral)

    gives = takes


@dataclass(frozen=True, slots=True)
class Filter(Node):
    """Takes a bool and `width` scalars; gives the number kept and `width` arrays of that length.

    The space has one axis. The arrays are the leading parts of those in `into`.
    """

    width: int
    into: tuple[Var, ...] = ()

    @property
    def takes(self) -> int:
        return 1 + self.width

    gives = takes


@dataclass(frozen=True, slots=True)
class Scatter(Node):
    """Takes `writes` times `rank` positions and a value, and writes those that are in bounds."""

    into: tuple[Var, ...]
    rank: int = 1
    writes: int = 1

    @property
    def takes(self) -> int:
        return self.writes * (self.rank + 1)

    @property
    def gives(self) -> int:
        return 1


@dataclass(frozen=True, slots=True)
class Hist(Node):
    """Takes `rank` positions and a value per array, and combines them into that bin, if it exists.

    The operator commutes.
    """

    operator: Body
    neutral: tuple[Atom, ...]
    into: tuple[Var, ...]
    rank: int = 1

    @property
    def takes(self) -> int:
        return self.rank + len(self.into)

    @property
    def gives(self) -> int:
        return len(self.into)


@dataclass(frozen=True, slots=True)
class InPlace(Node):
    """The body itself writes `into`, each point its own part, and returns what it wrote."""

    into: tuple[Var, ...]

    @property
    def takes(self) -> int:
        return 1

    gives = takes


@dataclass(frozen=True, slots=True)
class Accumulator(InPlace):
    """The body updates single elements of `into`, at any depth, and returns what it updated.

    With `combine`, which commutes, every `Update` has that operator and none is lost. Without it,
    points that write one element write the same value. A point reads only what no other writes.
    After the `accumulate` pass only a GPU's kernels have a `combine`, as atomic operations.
    """

    combine: Prim | None = None


Output: TypeAlias = Map | Reduce | Scan | Filter | Scatter | Hist | InPlace


@dataclass(frozen=True, slots=True)
class Tile(Node):
    """Loops that run a `Parallel` over a whole box of its space, and write its outputs' arrays.

    `body` takes a start and a stop for each axis. A reduction gives the totals of the box alone.
    Boxes are cut at multiples of the `granules`. A product names its axes of rows and columns in
    `skinny`: with few rows it is bound by memory, and its boxes are kept wide.
    """

    body: Body
    granules: tuple[int, ...]
    skinny: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Parallel(Node):
    """Runs `body` on each point of `space`, whose sizes are not negative, in any order.

    Staging makes spaces of one axis. The `kernels` pass joins nests into several axes and leaves
    only operators on scalars. A space of no axis is one point: a single-thread kernel, whose
    scalar results are arrays of rank 0. `sequential` asks for a plain loop.

    Only the CPU's last pass sets `simd`, which runs the last axis in vector lanes, and `tile`,
    which runs in place of the body.
    """

    space: tuple[Atom, ...]
    body: Body
    outputs: tuple[Output, ...]
    sequential: bool = False
    simd: bool = False
    tile: Tile | None = None

    def channels(self, results: tuple[Var, ...]) -> Iterator[Channel]:
        """Each output with its share of the body's results and of the statement's `results`."""
        taken = given = 0
        for output in self.outputs:
            values = self.body.results[taken : taken + output.takes]
            yield Channel(output, values, results[given : given + output.gives])
            taken, given = taken + output.takes, given + output.gives


@dataclass(frozen=True, slots=True)
class Channel:
    """One output of a `Parallel`, with the values that it takes and the results that it gives."""

    output: Output
    values: tuple[Atom, ...]
    results: tuple[Var, ...]

    @property
    def arrays(self) -> list[Var]:
        """The results that are arrays, which pair up with the output's `into`."""
        return [result for result in self.results if result.is_array]


# Derivatives. The first pass, `differentiate`, removes both.


@dataclass(frozen=True, slots=True)
class Derivative(Node):
    """The results of `body` at `point`, and then a derivative there.

    In forward mode, `seeds` has a tangent for each parameter, and the derivative one for each
    result. In `reverse` mode, `seeds` has adjoints for the first results, and the derivative one
    for each parameter. `checkpoint` asks reverse mode to strip-mine the outermost loops.
    """

    body: Body
    point: tuple[Atom, ...]
    seeds: tuple[Atom, ...]
    reverse: bool
    checkpoint: bool = False


@dataclass(frozen=True, slots=True)
class CustomAdjoint(Node):
    """Gives `values`, which were computed from `inputs`.

    Reverse mode takes the inputs' adjoints from `rule`, a function of the values' adjoints.
    Forward mode takes the values' tangents from `forward`, a function of the inputs', if given.
    """

    values: tuple[Atom, ...]
    inputs: tuple[Atom, ...]
    rule: Body
    forward: Body | None = None


Op: TypeAlias = (
    Same
    | Apply
    | Call
    | Assert
    | Trace
    | Index
    | Update
    | Transpose
    | Reshape
    | Iota
    | Replicate
    | Concat
    | Copy
    | Literal
    | Constant
    | Blank
    | Alloc
    | Place
    | If
    | Loop
    | Parallel
    | Derivative
    | CustomAdjoint
)


def position(subscript: Atom | Checked) -> Atom:
    return subscript.position if isinstance(subscript, Checked) else subscript


def indexed_shape(array: Var, subscripts: tuple[Subscript, ...]) -> tuple[Atom, ...]:
    sliced = tuple(s.count for s in subscripts if isinstance(s, Slice))
    return sliced + array.shape[len(subscripts) :]
