"""Stencils: functions of the neighbourhood of each element."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from arrc.ir.prims import ADD, LE, LT, MAX, MIN, MOD, SUB
from arrc.ir.types import ONE, ZERO, Atom
from arrc.stage import trees
from arrc.tracing.graph import Graph, Shape, current
from arrc.tracing.ops.lambdas import invoke, parameter_names
from arrc.tracing.ops.shapes import Lambda, columns, tabulated
from arrc.tracing.scalars import Operand, cast, promoted
from arrc.tracing.values import described, operands, operation, wrapped


@dataclass(frozen=True, slots=True)
class Boundary:
    """What a stencil sees beyond the edges of an array."""

    kind: str
    value: Any = None


clamp, mirror, wrap = Boundary("clamp"), Boundary("mirror"), Boundary("wrap")


def constant(value: Any) -> Boundary:
    """The boundary beyond which every element is `value`."""
    return Boundary("constant", value)


class _Neighbours:
    """Reads one array's neighbourhoods."""

    def __init__(self, g: Graph, boundary: Any, array: Any, parts: Sequence[Atom]) -> None:
        if isinstance(boundary, str) and boundary in ("clamp", "mirror", "wrap"):
            boundary = Boundary(boundary)
        if not isinstance(boundary, Boundary):
            g.fail("a boundary is `ops.clamp`, `ops.mirror`, `ops.wrap` or `ops.constant(value)`")
        self.g, self.kind, self.like, self.parts = g, boundary.kind, array, parts
        self.outside: list[Atom] = []
        if self.kind == "constant":
            given = operands(boundary.value)
            scalars = not any(z.atom.shape for z in given)
            if not scalars or trees.outline(boundary.value) != trees.outline(array):
                g.fail(
                    f"the boundary is {described(boundary.value)}, but the array {described(array)}"
                )
            types = [promoted([z, Operand(part)]) for z, part in zip(given, parts)]
            self.outside = [cast(g, z, type) for z, type in zip(given, types)]

    def around(self, index: Shape, sizes: Sequence[int]) -> Any:
        axes = [
            [self.position(i, offset - size // 2, n) for offset in range(size)]
            for i, size, n in zip(index, sizes, self.parts[0].shape)
        ]

        def window(chosen: list[tuple[Atom, list[Atom]]]) -> Any:
            if len(chosen) < len(axes):
                return tuple(window([*chosen, each]) for each in axes[len(chosen)])
            return wrapped(self.like, self.read(chosen))

        return window([])

    def position(self, i: Atom, offset: int, n: Atom) -> tuple[Atom, list[Atom]]:
        """Where to read for `i + offset`, and the conditions under which that is inside."""
        g = self.g
        if not offset:
            return i, []
        j, last = g.formula(ADD, i, offset), g.formula(SUB, n, ONE)
        inside = g.formula(LE, ZERO, j) if offset < 0 else g.formula(LT, j, n)
        if self.kind == "constant":
            return j, [inside]
        if self.kind == "clamp":
            return g.formula(MAX, j, ZERO) if offset < 0 else g.formula(MIN, j, last), []
        if abs(offset) == 1:
            near, far = g.formula(MIN, ONE, last), g.formula(MAX, g.formula(SUB, last, ONE), ZERO)
            before, after = (last, ZERO) if self.kind == "wrap" else (near, far)
            return g.select(inside, j, before if offset < 0 else after), []
        # The stencil may be wider than the array, and then goes round more than once.
        period = g.formula(MAX, n if self.kind == "wrap" else g.formula(ADD, last, last), ONE)
        beyond = g.apply(MOD, j, period)
        if self.kind == "mirror":
            beyond = g.apply(MIN, beyond, g.apply(SUB, period, beyond))
        return g.choose(inside, [j], [beyond])[0], []

    def read(self, chosen: list[tuple[Atom, list[Atom]]]) -> Sequence[Atom]:
        g = self.g
        elements = [g.element(part, [j for j, _ in chosen]) for part in self.parts]
        if not self.outside:
            return elements
        elements = [g.convert(x, z.scalar) for x, z in zip(elements, self.outside)]
        return g.choose(g.all(c for _, inside in chosen for c in inside), elements, self.outside)


def _stencil(f: Lambda, sources: Sequence[tuple[Any, Any]], size: Any) -> Any:
    g = current()
    parts = iter(columns(tuple(array for _, array in sources), "the arrays of a stencil"))
    readers = [
        _Neighbours(g, boundary, array, [next(parts) for _ in trees.leaves(array)])
        for boundary, array in sources
    ]
    shape = readers[0].parts[0].shape
    sizes = list(size) if isinstance(size, tuple | list) else [size] * len(shape)
    odd = all(isinstance(n, int) and n > 0 and n % 2 for n in sizes)
    if not (odd and shape and len(sizes) == len(shape)):
        g.fail(f"a stencil needs an odd size for each of the array's {len(shape)} axes, not {size}")
    return tabulated(shape, lambda index: invoke(f, *(r.around(index, sizes) for r in readers)))


@operation
def stencil(f: Lambda, boundary: Any, array: Any, size: Any = None) -> Any:
    """`f` of each element's neighbourhood: `(left, centre, right)`, or a tuple of such rows.

    `size` is the neighbourhood's width, or a width for each axis. It is 3, unless `f` has a
    parameter for each of more elements or rows than that.
    """
    size = max(3, len(parameter_names(f))) if size is None else size
    return _stencil(f, [(boundary, array)], size)


@operation
def stencil2(
    f: Lambda, boundary1: Any, array1: Any, boundary2: Any, array2: Any, size: Any = 3
) -> Any:
    """As `stencil`, with `f` taking a neighbourhood from each of two arrays of one shape."""
    return _stencil(f, [(boundary1, array1), (boundary2, array2)], size)
