"""The values that `prelude/builtin.fut` specifies, and the built-in operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from arrc.ir import nodes as ir
from arrc.ir.prims import MUL, MUL_HI, NOT, PRIMS
from arrc.ir.types import ZERO, Atom, Scalar, as_var
from arrc.stage import accumulators, complex, derivatives, flat_slices, generic, scalars, soacs
from arrc.stage.emitter import Emitter
from arrc.stage.values import (
    Function,
    Value,
    call,
    leaves,
    length,
    map_leaves,
    rebuild,
    shape_of,
    tuple_of,
)


class Instance(Protocol):
    """What a use gives for an intrinsic's parameters, by their names in `builtin.fut`."""

    def size(self, name: str) -> Atom: ...

    def number(self) -> generic.Number:
        """The first type argument."""

    def shapes(self, name: str) -> Sequence[Sequence[Atom | None]]: ...


def intrinsic(e: Emitter, name: str, instance: Instance) -> Value:
    if name in _OPERATORS:
        return Function(2, partial(scalars.operate, e, name))
    if name in _PLAIN:
        arity, function = _PLAIN[name]
        return Function(arity, partial(function, e))
    if name in _TYPED:
        arity, function = _TYPED[name]
        return Function(arity, partial(function, e, instance))
    module, dot, member = name.partition(".")
    if module == "num":
        return generic.member(e, instance.number(), member)
    if dot:
        return scalars.member(e, Scalar(module), member)
    raise AssertionError(f"the intrinsic `{name}` has no implementation")


def _map(e: Emitter, instance: Instance, function: Value, array: Value) -> Value:
    rows = partial(instance.shapes, "x")
    return soacs.tabulate(e, length(array), lambda i: call(function, soacs.row(e, array, i)), rows)


def _tabulate(e: Emitter, instance: Instance, count: Atom, function: Value) -> Value:
    rows = partial(instance.shapes, "a")
    return soacs.tabulate(e, e.checked_size(count), partial(call, function), rows)


def _replicate(e: Emitter, count: Atom, value: Value) -> Value:
    count = e.checked_size(count)
    return map_leaves(lambda leaf: e.emit(ir.Replicate(count, leaf)), value)


def _copy(e: Emitter, value: Value) -> Value:
    return map_leaves(lambda leaf: e.emit(ir.Copy(as_var(leaf))) if leaf.is_array else leaf, value)


def _concat(e: Emitter, first: Value, second: Value) -> Value:
    count = e.plus(length(first), length(second))
    e.require(e.at_most(ZERO, count), "the joined array is too long")
    pairs = zip(map(as_var, leaves(first)), map(as_var, leaves(second)))
    return rebuild(first, [e.emit(ir.Concat(pair, count)) for pair in pairs])


def _transpose(e: Emitter, array: Value) -> Value:
    def swap(leaf: Atom) -> Atom:
        return e.emit(ir.Transpose(as_var(leaf), (1, 0, *range(2, len(leaf.shape)))))

    return map_leaves(swap, array)


def _product(e: Emitter, rows: Atom, columns: Atom) -> Atom:
    product = e.apply(MUL, rows, columns)
    fits = e.all([e.equal(e.apply(MUL_HI, rows, columns), ZERO), e.at_most(ZERO, product)])
    e.require(fits, "the size ", rows, " * ", columns, " is too large for an array")
    return product


def _reshape(e: Emitter, array: Value, replaced: int, *sizes: Atom) -> Value:
    def reshape(leaf: Atom) -> Atom:
        return e.emit(ir.Reshape(as_var(leaf), (*sizes, *leaf.shape[replaced:])))

    return map_leaves(reshape, array)


def _flatten(e: Emitter, array: Value) -> Value:
    return _reshape(e, array, 2, _product(e, *shape_of(array)[:2]))


def _unflatten(e: Emitter, instance: Instance, array: Value) -> Value:
    rows, columns = (e.checked_size(instance.size(name)) for name in "nm")
    _product(e, rows, columns)
    return _reshape(e, array, 1, rows, columns)


_OPERATORS = {name for name in PRIMS if not name[0].isalpha()} | {">", ">=", "&&", "||"}

_TYPED: dict[str, tuple[int, Callable[..., Value]]] = {
    "map": (2, _map),
    "tabulate": (2, _tabulate),
    "unflatten": (1, _unflatten),
}

_PLAIN: dict[str, tuple[int, Callable[..., Value]]] = {
    "negate": (1, complex.negate),
    "!": (1, lambda e, x: e.apply(NOT, x)),
    "reduce": (3, soacs.reduce),
    "reduce_comm": (3, partial(soacs.reduce, commutative=True)),
    "scan": (3, soacs.scan),
    "filter": (2, lambda e, p, xs: soacs.partition(e, [p], xs, rest=False)[0]),
    "partition": (2, lambda e, p, xs: tuple_of(soacs.partition(e, [p], xs, rest=True))),
    "partition2": (3, lambda e, p, q, xs: tuple_of(soacs.partition(e, [p, q], xs, rest=True))),
    **{f"scatter{rank}": (3, soacs.scatter) for rank in ("", "_2d", "_3d")},
    **{f"reduce_by_index{rank}": (5, soacs.histogram) for rank in ("", "_2d", "_3d")},
    # An array of tuples is a tuple of arrays already.
    **{f"zip{n}": (int(n or 2), lambda _, *arrays: tuple_of(arrays)) for n in ("", *"2345")},
    **{f"unzip{n}": (1, lambda _, array: array) for n in ("", *"2345")},
    "iota": (1, lambda e, count: e.emit(ir.Iota(e.checked_size(count)))),
    "replicate": (2, _replicate),
    "copy": (1, _copy),
    "++": (2, _concat),
    "flatten": (1, _flatten),
    "transpose": (1, _transpose),
    "jvp2": (3, partial(derivatives.derivative, reverse=False)),
    "vjp2": (3, partial(derivatives.derivative, reverse=True)),
    "with_vjp": (3, derivatives.with_vjp),
    "rules.with_rules": (4, derivatives.with_rules),
    "intrinsics.scatter_stream": (3, accumulators.scatter_stream),
    "intrinsics.scatter_pieces": (4, accumulators.scatter_pieces),
    "intrinsics.hist_stream": (5, accumulators.hist_stream),
    "intrinsics.acc_write": (3, accumulators.write),
    **{f"intrinsics.flat_index_{n}d": (2 + 2 * n, flat_slices.index) for n in (2, 3, 4)},
    **{f"intrinsics.flat_update_{n}d": (3 + n, flat_slices.update) for n in (2, 3, 4)},
}
