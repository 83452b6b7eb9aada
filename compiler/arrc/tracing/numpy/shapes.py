"""Shapes, copies, and the functions that rearrange or join arrays."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from arrc.ir import nodes as ir
from arrc.ir.types import ONE, Atom, as_var
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    axes_of,
    converted,
    element,
    new_array,
    partwise,
    shape_atoms,
    tabulate,
    view_of,
)
from arrc.tracing.registry import FUNCTIONS, implements
from arrc.tracing.values import Complex, Traced, known, positions, size_value, traced


@implements(np.shape, attribute="shape")
def shape(a: Any) -> tuple[Any, ...]:
    g, real = current(), traced(a).real
    real._graph()
    return tuple(size_value(g.assumptions.representative(n)) for n in real._shape)


@implements(np.size, attribute="size")
def size(a: Any, axis: Any = None) -> Any:
    sizes = traced(a).real._shape
    g = current()
    g.sizes.add(count := g.product([sizes[k] for k in axes_of(axis, len(sizes))]))
    return size_value(count)


implements(np.ndim)(lambda a: traced(a).ndim)
implements(attribute="itemsize")(lambda a: a.dtype.itemsize)
implements(attribute="nbytes")(lambda a: a.size * a.dtype.itemsize)


def _only_c(order: str) -> None:
    if order != "C":
        raise ValueError(f"the order {order!r} is not available; transpose the array instead")


@implements(np.copy)
@partwise
def copy(a: Traced, order: str = "K") -> Traced:
    """Values never change, so only the base is new."""
    keeps = order in "KA" and view_of(a).is_row_major
    return new_array(a._atom, row_major=order == "C" or keeps or a.ndim < 2)


@implements(method="copy")
def copied(a: Any, order: str = "C") -> Any:
    return copy(a, order) if traced(a).real._view else a


@implements(np.astype, method="astype")
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return x if not copy and x.dtype == dtype else converted(x, dtype)


@implements(np.reshape)
@partwise
def reshape(a: Traced, shape: Any, order: str = "C") -> Traced:
    if order == "F":
        return transpose(reshape(transpose(a), tuple(map(size_value, positions(shape)))[::-1]))  # type: ignore[no-any-return]
    _only_c(order)
    g = current()
    sizes = [
        g.assumptions.settle(n) if g.assumptions.example(n) == arrays.MINUS_ONE else n
        for n in positions(shape, "a size")
    ]
    view = view_of(a)
    # Adding axes of size 1 makes a view of any array.
    if len(kept := [n for n in sizes if n != ONE]) == a.ndim and (
        kept == [arrays.MINUS_ONE] or all(map(_surely_equal, kept, view.shape))
    ):
        own = map(arrays.whole, view.shape)
        return Traced(view.indexed(g, [None if n == ONE else next(own) for n in sizes]))
    return Traced(view.reshaped(g, tuple(sizes)))


def _surely_equal(a: Atom, b: Atom) -> bool:
    representative = current().assumptions.representative
    return representative(a) == representative(b)


@implements(method="reshape")
def reshaped(a: Any, *shape: Any, order: str = "C") -> Any:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@implements(np.ravel, method="ravel")
@partwise
def ravel(a: Traced, order: str = "C") -> Any:
    if a.ndim != 1 or view_of(a).is_contiguous:
        return reshape(a, -1, order)
    return Traced(view_of(a).perhaps_copied(current(), a._atom))


implements(method="flatten")(lambda a, order="C": copy(reshape(a, -1, order), "C"))


@implements(setattr)
def set_attribute(a: Any, name: str, value: Any) -> None:
    if name in ("real", "imag"):
        getattr(a, name)[...] = value
    elif name == "flat":
        a[...] = value if np.ndim(value) == 0 else reshape(value, a.shape)
    elif name == "shape" and a.real._scope is current().scope:
        for part in trees.leaves(a):
            part._view = reshape(part, value)._view
    else:
        raise TypeError("it cannot be assigned here; use `reshape` or `astype`")


def _set_any_attribute(owner: Any, name: str, value: Any) -> None:
    (set_attribute if isinstance(owner, Traced | Complex) else setattr)(owner, name, value)


FUNCTIONS[setattr] = _set_any_attribute


@implements(np.transpose, attribute="T")
@partwise
def transpose(a: Traced, axes: Any = None) -> Traced:
    order = axes_of(axes, a.ndim)[:: -1 if axes is None else 1]
    if len(order) != a.ndim:
        raise ValueError(f"{order} is no order of {a.ndim} axes")
    return Traced(view_of(a).transposed(order)) if a.ndim else a


@implements(method="transpose")
def transposed(a: Any, *axes: Any) -> Any:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    a = traced(a)
    moved = dict(zip(axes_of(destination, a.ndim), axes_of(source, a.ndim), strict=True))
    others = (k for k in range(a.ndim) if k not in moved.values())
    return transpose(a, [moved[k] if k in moved else next(others) for k in range(a.ndim)])


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    order = list(range(np.ndim(a)))
    (i,), (j,) = (axes_of(axis, len(order)) for axis in (axis1, axis2))
    order[i], order[j] = j, i
    return transpose(a, order)


implements(np.matrix_transpose, attribute="mT")(lambda x: swapaxes(x, -1, -2))


def _key(rank: int, axes: Sequence[int], part: Any) -> tuple[Any, ...]:
    return (*(part if k in axes else slice(None) for k in range(rank)), ...)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    a = traced(a)
    rank = a.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    return a[_key(rank, axes_of(axis, rank), None)]


@implements(np.squeeze, method="squeeze")
def squeeze(a: Any, axis: Any = None) -> Any:
    sizes = shape(a)
    axes = [k for k in axes_of(axis, len(sizes)) if known(sizes[k] == 1)]
    if axis is not None and len(axes) < len(axes_of(axis, len(sizes))):
        raise ValueError("an axis to remove must have size 1")
    return traced(a)[_key(len(sizes), axes, 0)]


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = traced(m)
    return m[_key(m.ndim, axes_of(axis, m.ndim), slice(None, None, -1))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.broadcast_to)
@partwise
def broadcast_to(array: Traced, shape: Any) -> Traced:
    g, sizes = current(), shape_atoms(shape)
    if array.ndim > len(sizes):
        raise ValueError(f"an array of {array.ndim} dimensions cannot have {len(sizes)}")
    return Traced(view_of(array).perhaps_copied(g, arrays.broadcast_to(g, array._atom, sizes)))


@implements(np.concatenate)
def concatenate(arrays_: Any, /, axis: Any = 0, *, dtype: Any = None) -> Any:
    items = [traced(a) if axis is not None else ravel(a) for a in arrays_]
    dtype = dtype or np.result_type(*(a.dtype for a in items))
    if len({a.ndim for a in items}) > 1:
        raise ValueError("the arrays must have the same number of dimensions")
    (k,) = axes_of(0 if axis is None else axis, items[0].ndim)
    fronts = [moveaxis(converted(a, dtype), k, 0) for a in items]
    parts = (Traced(_joined([p._atom for p in each])) for each in zip(*map(trees.leaves, fronts)))
    result = moveaxis(trees.rebuild(fronts[0], parts), 0, k)
    return copy(result, "C" if all(view_of(a.real).is_row_major for a in items) else "F")


def _joined(parts: Sequence[Atom]) -> Atom:
    g, first = current(), parts[0].shape
    fitted = []
    for part in parts:
        shapes = *arrays.shown(first), " and ", *arrays.shown(part.shape)
        fits = g.all(map(g.equal, first[1:], part.shape[1:]))
        part = g.checked(
            part, fits, "arrays cannot be joined: with that axis first, they are ", *shapes
        )
        fitted.append(as_var(arrays.with_shape(g, part, (part.shape[0], *first[1:]))))
    return g.emit(ir.Concat(tuple(fitted), reduce(g.plus, (p.shape[0] for p in parts))))


@implements(np.stack)
def stack(arrays_: Any, /, axis: Any = 0, *, dtype: Any = None) -> Any:
    g, items = current(), list(map(traced, arrays_))
    dtype = dtype or np.result_type(*(a.dtype for a in items))
    items = [converted(a, dtype, weak=True) for a in items]

    def stacked(parts: Sequence[Traced]) -> Traced:
        rows = arrays.same_shape(g, [part._atom for part in parts], "the arrays to stack")
        return Traced(
            g.emit(ir.Literal(tuple(arrays.with_shape(g, r, rows[0].shape) for r in rows)))
        )

    result = trees.rebuild(items[0], map(stacked, zip(*map(trees.leaves, items))))
    return copy(moveaxis(result, 0, axis), "F" if g.reordered else "C")


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if np.ndim(repeats):
        raise ValueError("`repeats` must be one number")
    a = ravel(a) if axis is None else traced(a)
    (k,) = axes_of(0 if axis is None else axis, a.ndim)
    sizes = shape(a)
    wide = shape_atoms((*sizes[: k + 1], repeats, *sizes[k + 1 :]))
    result = tabulate(wide, lambda *index: element(a, index[: k + 1] + index[k + 2 :]))
    return copy(
        reshape(result, (*sizes[:k], operator.mul(sizes[k], repeats), *sizes[k + 1 :])), "C"
    )
