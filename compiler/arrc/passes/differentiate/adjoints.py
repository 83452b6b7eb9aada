"""The adjoints of a return sweep, and how a contribution reaches one.

A view has no adjoint of its own: a contribution to `row = xs[i]` at `j` goes to that of `xs` at
`[i, j]`. Contributions to an array are updates of an accumulator, so that they may come from
anywhere inside a parallel operation. The `accumulate` pass makes maps and reductions of them.
"""

from __future__ import annotations

from collections.abc import Iterable

from arrc.ir import nodes as ir
from arrc.ir.accumulators import for_each
from arrc.ir.builder import FoldingBuilder
from arrc.ir.prims import ADD
from arrc.ir.types import Atom, Var, as_var
from arrc.passes.checks import assert_in_bounds
from arrc.passes.differentiate.builder import shaped_like, zeros
from arrc.passes.index_maps import compose, reshaped

View = ir.Index | ir.Transpose | ir.Reshape


class Adjoints:
    """`known` has the adjoints so far of scalars and of arrays that are no `views`.

    An adjoint that is not there is zero.
    """

    def __init__(self, builder: FoldingBuilder, active: set[Atom]) -> None:
        self.b, self.active = builder, active
        self.known: dict[Atom, Atom] = {}
        self.views: dict[Atom, View] = {}

    def root(self, atom: Atom) -> Atom:
        while atom in self.views:
            atom = self.views[atom].array
        return atom

    def roots(self, atoms: Iterable[Atom]) -> list[Var]:
        """The variables that get the contributions to those of `atoms` that are active."""
        roots = (self.root(atom) for atom in atoms if atom in self.active)
        return [as_var(root) for root in dict.fromkeys(roots) if root in self.active]

    def of(self, var: Atom) -> Atom:
        return self.known.get(var) or zeros(self.b, var)

    def add(self, atom: Atom, value: Atom) -> None:
        b, root = self.b, self.root(atom)
        if atom not in self.active:
            return
        if root is atom and atom not in self.known:
            self.known[atom] = shaped_like(b, value, atom)
        elif not atom.is_array:
            self.known[atom] = b.apply(ADD, self.known[atom], value)
        else:

            def write(array: Var, point: tuple[Atom, ...]) -> Atom:
                return self._update(array, as_var(atom), point, b.index(value, *point))

            self.known[root] = for_each(b, atom.shape, as_var(self.of(root)), ADD, write)

    def add_element(self, read: ir.Index, value: Atom) -> None:
        root = self.root(read.array)
        point = read.subscripts if root is read.array else assert_in_bounds(self.b, read)
        self.known[root] = self._update(as_var(self.of(root)), read.array, point, value)

    def _update(
        self, adjoint: Var, array: Var, point: tuple[ir.Subscript, ...], value: Atom
    ) -> Var:
        """Adds to the element of `adjoint` that `point` of `array` is a view of."""
        while view := self.views.get(array):
            if isinstance(view, ir.Index):
                point = compose(self.b, assert_in_bounds(self.b, view), point)
            elif isinstance(view, ir.Transpose):
                point = tuple(point[view.order.index(k)] for k in range(len(point)))
            elif len(view.shape) != len(view.array.shape):
                positions = [ir.position(s) for s in point if not isinstance(s, ir.Slice)]
                point = tuple(reshaped(self.b, positions, view.shape, view.array.shape))
            array = view.array
        return self.b.emit(ir.Update(adjoint, point, value, ADD))
