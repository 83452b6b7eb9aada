"""Dependence testing: which elements of an array a statement touches.

An access is summarised by its `Path`, the leading positions that are known of it. That is enough to
show the two cases in which an array may be overwritten while it is still being read:

    ys = parallel (i < n) map xs[i] + 1      each point reads only the element that it replaces
    a with [1:] = map (+ 1) a[1:]            the same, through a slice
    a with [k + 1] = f a[k]                  the two rows are a constant distance apart

Anything else counts as a dependence.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from arrc.ir import nodes as ir
from arrc.ir.analysis.linear import Linear
from arrc.ir.analysis.storage import Storage
from arrc.ir.analysis.views import is_view
from arrc.ir.prims import ADD, MUL, SUB
from arrc.ir.traverse import bodies_of, parts, walk
from arrc.ir.types import Atom, Const, Var

# The leading positions that are known of an access: `(i,)` for `xs[i, a:b]`.
Path = tuple[Atom, ...]


def leading_positions(subscripts: tuple[ir.Subscript, ...]) -> Path:
    plain = takewhile(lambda subscript: not isinstance(subscript, ir.Slice), subscripts)
    return tuple(ir.position(s) for s in plain if not isinstance(s, ir.Slice))


class Accesses:
    """The accesses of one statement, at any depth. `by_root` has the arrays, and their paths.

    `mapped` has the arrays that are written at `point` after all that the point reads. Scans,
    filters and histograms may evaluate a point twice, and several threads share a point that has
    inner parallelism, so such statements have none.
    """

    def __init__(self, statement: ir.Statement, storage: Storage) -> None:
        self.storage = storage
        self.by_root: dict[Var, list[tuple[Var, Path]]] = {}
        self.mapped: set[Var] = set()
        self.point: Path = ()
        self._written: set[Var] = set()
        statements = list(walk(ir.Body((), (statement,), ())))
        for each in statements:
            for array, known in _accesses(each):
                self.by_root.setdefault(storage.root(array), []).append((array, known))
        op = statement.op
        if (
            isinstance(op, ir.Parallel)
            and all(isinstance(output, (ir.Map, ir.Reduce)) for output in op.outputs)
            and not any(isinstance(inner.op, ir.Parallel) for inner in statements[1:])
        ):
            self.mapped = {storage.whole(o.into[0]) for o in op.outputs if isinstance(o, ir.Map)}
            self.point = op.body.params
            self._written = {storage.root(array) for output in op.outputs for array in output.into}

    def path(self, view: Var, known: Path, array: Var) -> Path:
        """Where in `array` an access to `view` is."""
        array = self.storage.whole(array)
        while (view := self.storage.whole(view)) is not array:
            match self.storage.ops.get(view):
                case ir.Index(source, subscripts):
                    outer = leading_positions(subscripts)
                    view, known = source, outer + known * (len(outer) == len(subscripts))
                case ir.Transpose(source) | ir.Reshape(source):
                    view, known = source, ()
                case _:
                    return ()
        return known

    def may_overwrite(self, old: Var, new: Var) -> bool:
        """Whether `new` can be written over `old`, given that both start at one address."""
        alike = len(old.shape) == len(new.shape) and old.shape[1:] == new.shape[1:]
        root = self.storage.root(old)
        return (
            alike
            and old.scalar.size == new.scalar.size
            and self.storage.whole(new) in self.mapped
            and root not in self._written
            and all(self.path(*each, old) == self.point for each in self.by_root.get(root, ()))
        )


def _accesses(statement: ir.Statement) -> Iterator[tuple[Var, Path]]:
    op = statement.op
    if isinstance(op, ir.Apply) or is_view(statement):
        return
    known = leading_positions(op.subscripts) if isinstance(op, ir.Index) else ()
    for used in (*parts(op), *(result for body in bodies_of(op) for result in body.results)):
        if isinstance(used, Var) and used.is_array:
            yield used, known


def are_apart(path: Path, subscripts: tuple[ir.Subscript, ...], storage: Storage) -> bool:
    """Whether a path surely leads outside the part that `subscripts` pick."""
    pairs = (pair for pair in zip(path, subscripts) if not isinstance(pair[1], ir.Slice))
    gaps = (_linear(at, storage) - _linear(ir.position(s), storage) for at, s in pairs)  # type: ignore[arg-type]
    return any(not gap.terms and gap.constant % 2**64 for gap in gaps)


def is_at_point(
    path: Path, subscripts: tuple[ir.Subscript, ...], point: Path, storage: Storage
) -> bool:
    """Whether a path leads to the element at `point` of the part that `subscripts` pick."""
    rest, expected = (_linear(index, storage) for index in point), []
    for subscript in subscripts:
        if not isinstance(subscript, ir.Slice):
            expected.append(_linear(ir.position(subscript), storage))
        elif isinstance(subscript.step, Const) and (index := next(rest, None)):
            expected.append(_linear(subscript.start, storage) + index * subscript.step.value)
        else:
            return False
    return [_linear(at, storage) for at in path] == [*expected, *rest]


def _linear(position: Atom, storage: Storage, depth: int = 4) -> Linear:
    if isinstance(position, Const):
        return Linear({}, position.value)
    op = storage.ops.get(position)
    if depth and isinstance(op, ir.Apply) and op.prim in (ADD, SUB, MUL):
        a, b = (_linear(arg, storage, depth - 1) for arg in op.args)
        if op.prim is not MUL:
            return a + b if op.prim is ADD else a - b
        if not b.terms:
            return a * b.constant
    return Linear({position: 1})
