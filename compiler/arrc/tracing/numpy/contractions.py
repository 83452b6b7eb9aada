"""`einsum`, and the products other than that of two matrices."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.graph import Shape, current
from arrc.tracing.monoids import Element
from arrc.tracing.numpy.common import (
    axes_of,
    converted,
    is_sequence,
    read_only,
    required,
    result_type,
    scalar_type,
    strong,
)
from arrc.tracing.numpy.products import bilinear
from arrc.tracing.numpy.reductions import fold_axes
from arrc.tracing.numpy.ufuncs import monoid_of
from arrc.tracing.registry import implements
from arrc.tracing.values import (
    Traced,
    atoms,
    traced,
)

# A letter of `einsum`, or for an axis under `...`, its distance from the last of those.
Label = str | int
Term = tuple[Any, Sequence[Label]]


def _labels(text: str, rank: int) -> list[Label]:
    before, dots, after = text.partition("...")
    hidden = rank - len(before + after)
    if not re.fullmatch("[a-zA-Z]*", before + after) or hidden < 0 or (hidden and not dots):
        raise ValueError(f"the subscripts {text!r} do not fit an array of {rank} dimensions")
    return [*before, *range(hidden, 0, -1), *after]


def _parsed(subscripts: str, operands: Sequence[Any]) -> tuple[list[Term], list[Label]]:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if len(texts := inputs.split(",")) != len(operands):
        raise ValueError(f"there are {len(operands)} arrays, but subscripts for {len(texts)}")
    terms: list[Term] = [(a, _labels(text, a.ndim)) for a, text in zip(operands, texts)]
    used = [label for _, labels in terms for label in labels]
    if not arrow:
        output = "..." + "".join(
            sorted(c for c in used if isinstance(c, str) and used.count(c) == 1)
        )
    hidden = max((label for label in used if isinstance(label, int)), default=0)
    wanted = _labels(output, len(output.replace("...", "")) + hidden)
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set(used):
        raise ValueError("each subscript of the result must occur once there, and in an operand")
    return terms, wanted


def _contracted(terms: Sequence[Term], wanted: Sequence[Label]) -> Any:
    """The product of real arrays of one type, summed over the labels that are not `wanted`."""
    g, dtype = current(), terms[0][0].dtype
    sizes: dict[Label, list[Shape]] = {label: [] for label in wanted}
    for a, labels in terms:
        for label, n in zip(labels, a._shape):
            sizes.setdefault(label, []).append((n,))
    space = {label: arrays.broadcast_shape(g, each)[0] for label, each in sizes.items()}
    message = "the axes that share a subscript must have one size"
    reads = [
        arrays.reader(g, a._atom, tuple(map(space.__getitem__, ls)), message) for a, ls in terms
    ]

    def product(index: Shape) -> Element:
        at = dict(zip(space, index))
        factors = (read(tuple(at[label] for label in ls)) for read, (_, ls) in zip(reads, terms))
        return atoms(reduce(operator.mul, map(Traced, factors)))

    summed = range(len(wanted), len(space))
    monoid = monoid_of(np.add, scalar_type(dtype))
    return Traced(fold_axes(monoid, tuple(space.values()), summed, product)[0])


def _pair(left: Term, right: Term, wanted: Sequence[Label]) -> Any:
    product = bilinear(lambda a, b: _contracted([(a, left[1]), (b, right[1])], wanted))
    return product(left[0], right[0])


def _einsum(terms: list[Term], wanted: Sequence[Label], dtype: Any) -> Any:
    """Contracts two arrays at a time: those whose product has the fewest axes."""
    wide = np.dtype("f4") if dtype == "f2" else dtype
    part = np.finfo(wide).dtype if wide.kind == "c" else wide
    terms = [(converted(a, wide if a.dtype.kind == "c" else part), ls) for a, ls in terms]

    def kept(pair: tuple[int, ...]) -> list[Label]:
        others = [label for k, term in enumerate(terms) if k not in pair for label in term[1]]
        own = dict.fromkeys(label for k in pair for label in terms[k][1])
        return [label for label in own if label in wanted or label in others]

    while len(terms) > 2:
        i, j = pair = min(combinations(range(len(terms)), 2), key=lambda pair: len(kept(pair)))
        terms[i] = _pair(terms[i], terms[j], kept(pair)), kept(pair)
        del terms[j]
    if len(terms) == 2:
        return converted(_pair(terms[0], terms[1], wanted), dtype)
    ((a, labels),) = terms
    return converted(trees.map_leaves(lambda x: _contracted([(x, labels)], wanted), a), dtype)


@implements(np.einsum)
def einsum(subscripts: Any, /, *operands: Any, dtype: Any = None, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise TypeError('give the subscripts as a string, such as "ij,jk->ik"')
    given = list(map(strong, operands))
    terms, wanted = _parsed(subscripts, given)
    for a, labels in terms:
        if any(
            n != a.shape[labels.index(c)] for c, n in zip(labels, a.shape) if labels.count(c) > 1
        ):
            raise ValueError("the axes of a diagonal must have one size")
    a, labels = terms[0]
    if len(terms) == 1 and set(labels) == set(wanted):  # a view, whatever the dtype
        if len(labels) == len(wanted):
            return np.transpose(a, list(map(labels.index, wanted)))
        return trees.map_leaves(lambda x: read_only(x, _contracted([(x, labels)], wanted)), a)
    common = result_type(*given)
    if dtype is not None and not np.can_cast(common, dtype):
        raise TypeError(f"{common} cannot safely become {np.dtype(dtype)}")
    result = _einsum(terms, wanted, common if dtype is None else np.dtype(dtype))
    # NumPy lays the result out as the operands are, which decides whether `reshape` gives a view.
    order = [c for c in dict.fromkeys(c for _, labels in terms for c in labels) if c in wanted]
    return result if order == wanted else result.copy("F")


def _matching(a: Any, n: Any, m: Any) -> Any:
    return required(a, n == m, "the axes to sum over must have one size")


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = strong(a), strong(b)
    given = axes if is_sequence(axes) else (list(range(-int(axes), 0)), list(range(int(axes))))
    left, right = (axes_of(each, x.ndim) for each, x in zip(given, (a, b), strict=True))
    if len(left) != len(right):
        raise ValueError("it needs as many axes of one array as of the other")
    for i, j in zip(left, right):
        a = _matching(a, a.shape[i], b.shape[j])
    mine = list(range(a.ndim))
    theirs = [left[right.index(k)] if k in right else a.ndim + k for k in range(b.ndim)]
    wanted = [label for label in mine + theirs if label not in left]
    return _einsum([(a, mine), (b, theirs)], wanted, result_type(a, b))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    return tensordot(a, b, (-1, -1) if traced(a).ndim and traced(b).ndim else 0)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    a, b = (np.moveaxis(traced(x), axis, -1) for x in (x1, x2))
    return einsum("...i,...i", _matching(a, a.shape[-1], b.shape[-1]).conj(), b)


def _matrix(value: Any) -> Any:
    if (value := traced(value)).ndim < 2:
        raise ValueError("a matrix has at least 2 dimensions")
    return value


implements("numpy.matvec")(lambda x1, x2, /: (_matrix(x1) @ traced(x2)[..., :, None])[..., 0])
implements("numpy.vecmat")(
    lambda x1, x2, /: (traced(x1)[..., None, :].conj() @ _matrix(x2))[..., 0, :]
)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = strong(a), strong(b)
    a, b = a[(None,) * (b.ndim - a.ndim)], b[(None,) * (a.ndim - b.ndim)]
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * b.ndim]
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape)]) if a.ndim else blocks


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = (list(np.moveaxis(traced(x), k, 0)) for x, k in ((a, axisa), (b, axisb)))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError("the vectors must have 3 elements")
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = [*u, 0], [*v, 0]
    return np.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


@implements(np.linalg.cross)
def spatial_cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    if any(traced(x).shape[axis] != 3 for x in (x1, x2)):
        raise ValueError("the vectors must have 3 elements")
    return cross(x1, x2, axis=axis)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    given = list(map(traced, arrays))
    if len(given) < 2:
        raise ValueError("it needs at least two arrays")
    if given[-1].ndim == 1:
        return reduce(lambda right, left: np.dot(left, right), given[::-1])
    return reduce(np.dot, given)
