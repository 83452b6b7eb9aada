"""What both modes build their code with.

Reverse mode runs code a second time, and restores arrays that were overwritten. In both cases it
simply binds the same variable again, and a use means the latest binding in scope. `to_ssa` then
gives each binding a variable of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from arrc.ir import nodes as ir
from arrc.ir.accumulators import filled
from arrc.ir.builder import Builder, FoldingBuilder, binds
from arrc.ir.prims import BITCAST
from arrc.ir.traverse import Substitution
from arrc.ir.types import I64, Array, Atom, Const, Scalar, Var

# Differentiates a called function by the parameters at these positions; in reverse mode or not.
Derive: TypeAlias = Callable[[ir.Function, tuple[int, ...], bool], ir.Function]


def zeros(b: FoldingBuilder, like: Atom) -> Atom:
    return filled(b, like.shape, Const(like.scalar, 0))


def _renaming(value: Atom, shape: tuple[Atom, ...]) -> ir.Op:
    is_other = isinstance(value, Var) and value.shape != shape
    return ir.Reshape(value, shape) if is_other and isinstance(value, Var) else ir.Same(value)


def shaped_like(b: Builder, value: Atom, like: Atom) -> Atom:
    """`value`, with the names that `like` has for its sizes."""
    return value if value.shape == like.shape else b.emit(_renaming(value, like.shape))


def bind(b: Builder, variables: Iterable[Var], values: Iterable[Atom]) -> None:
    """Binds each variable to its value, sizes first."""
    pairs = zip(variables, values, strict=True)
    for var, value in sorted(pairs, key=lambda pair: pair[0].is_array):
        b.add([var], _renaming(value, var.shape))


def converted(b: Builder, op: ir.Apply, value: Atom, type: Scalar) -> Atom:
    """Conversions are linear: a derivative is converted as the value is."""
    return b.apply(BITCAST, value, type=type) if op.prim is BITCAST else b.convert(value, type)


def on_results(rule: ir.Body, op: ir.CustomAdjoint, results: Sequence[Var]) -> ir.Body:
    """The rule reading results in place of values, so that its own derivative takes the rules."""
    pairs = ((v, r) for v, r in zip(op.values, results) if v.scalar.is_float and v not in op.inputs)
    return Substitution({v: r for v, r in pairs if isinstance(v, Var)}).body(rule)


def seeds_for(atoms: Sequence[Atom]) -> list[Var]:
    """Parameters of the ranks of `atoms`, with sizes of their own."""
    return [Var(atom.type if not atom.shape else _unsized(atom)) for atom in atoms]


def with_sizes(seeds: Sequence[Atom]) -> list[Atom]:
    """What reverse mode's code takes for the results' adjoints: those, and then their sizes."""
    return [*seeds, *(size for seed in seeds for size in seed.shape)]


def _unsized(atom: Atom) -> Array:
    return Array(atom.scalar, tuple(Var(I64) for _ in atom.shape))


class _Scoped(Substitution):
    def body(self, body: ir.Body) -> ir.Body:
        shadowed = {var: self.replacements[var] for var in binds(body) if var in self.replacements}
        body = super().body(body)
        self.replacements.update(shadowed)
        return body


def to_ssa(body: ir.Body) -> ir.Body:
    return _Scoped(renaming=True).body(body)
