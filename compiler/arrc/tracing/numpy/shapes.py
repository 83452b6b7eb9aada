"""Shapes, copies, and views with other axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from arrc.ir.types import ONE, Atom
from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    axes_of,
    axis_of,
    converted,
    new_array,
    partwise,
    shape_atoms,
    strong,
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
def astype(x: Any, dtype: Any, *, casting: Any = "unsafe", copy: bool = True) -> Any:
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"{x.dtype} cannot become {np.dtype(dtype)} by the rule {casting!r}")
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


@implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")
def matrix_transpose(x: Any) -> Any:
    return swapaxes(x, -1, -2)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    rank = np.ndim(a)
    source, before = axis_of(axis, rank), int(start) + rank * (int(start) < 0)
    return moveaxis(a, source, before - (source < before))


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


@implements(np.broadcast_shapes)
def broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    g = current()
    given = list(map(shape_atoms, shapes))
    common = arrays.broadcast_shape(g, given)
    for each in given:
        for mine, theirs in zip(each[::-1], common[::-1]):
            if not known(Traced(g.either(g.equal(mine, ONE), g.equal(mine, theirs)))):
                raise ValueError("the shapes cannot be broadcast together")
    return tuple(map(size_value, common))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    given = list(map(strong, args))
    common = arrays.broadcast_shape(current(), [a.real._shape for a in given])
    return tuple(broadcast_to(a, tuple(map(size_value, common))) for a in given)


def _at_least(*keys: Any) -> Any:
    """`keys` has the subscript that adds the missing axes, for each rank that is too low."""

    def raised(*arys: Any) -> Any:
        results = tuple(a[keys[a.ndim]] if a.ndim < len(keys) else a for a in map(strong, arys))
        return results[0] if len(results) == 1 else results

    return raised


atleast_1d = implements(np.atleast_1d)(_at_least(None))
atleast_2d = implements(np.atleast_2d)(_at_least((None, None), None))
atleast_3d = implements(np.atleast_3d)(_at_least((None,) * 3, (None, ..., None), (..., None)))


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    first, second = axes_of(axes, np.ndim(m))
    turns = int(k % 4)
    flipped = flip(m, [(), second, (first, second), first][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped
