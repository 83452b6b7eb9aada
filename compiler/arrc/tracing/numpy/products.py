"""Matrix products, as the nests that the back ends tile."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from arrc.ir.types import Atom
from arrc.tracing import arrays
from arrc.tracing.graph import current
from arrc.tracing.monoids import Element
from arrc.tracing.numpy.common import converted, new_array, scalar_type
from arrc.tracing.numpy.shapes import moveaxis, ravel
from arrc.tracing.numpy.ufuncs import monoid_of
from arrc.tracing.registry import implements
from arrc.tracing.values import Complex, Traced, traced


def bilinear(product: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Extends a product of real arrays to complex ones."""

    @functools.wraps(product)
    def extended(a: Any, b: Any) -> Any:
        a, b = traced(a), traced(b)
        if not isinstance(b, Complex):
            real = not isinstance(a, Complex)
            return product(a, b) if real else Complex(product(a.real, b), product(a.imag, b))
        if not isinstance(a, Complex):
            return Complex(product(a, b.real), product(a, b.imag))
        return Complex(
            product(a.real, b.real) - product(a.imag, b.imag),
            product(a.real, b.imag) + product(a.imag, b.real),
        )

    return extended


@implements(np.matmul, np.linalg.matmul)
@bilinear
def matmul(x1: Traced, x2: Traced) -> Traced:
    g, left, right = current(), x1._atom, x2._atom
    if not (left.shape and right.shape):
        raise ValueError("it cannot multiply a scalar; `*` scales by a number")
    depth, inner = left.shape[-1], right.shape[-2:][0]
    message = (
        "`@` cannot multiply the shapes ",
        *arrays.shown(left.shape),
        " and ",
        *arrays.shown(right.shape),
    )
    right = g.checked(right, g.equal(depth, inner), *message)
    rows, columns = left.shape[-2:-1], right.shape[-2:][1:]
    batch = arrays.broadcast_shape(g, [left.shape[:-2], right.shape[:-2]])
    dtype = np.result_type(x1.dtype, x2.dtype)
    wide = np.dtype("f4") if dtype == "f2" else dtype
    monoid = monoid_of(np.add, scalar_type(wide))
    lefts = arrays.reader(g, left, (*batch, *left.shape[-2:]), *message)
    rights = arrays.reader(g, right, (*batch, *right.shape[-2:]), *message)

    def entry(*index: Atom) -> Element:
        outer, own = index[: len(batch)], index[len(batch) :]

        def term(k: Atom) -> Element:
            a, b = lefts((*outer, *own[: len(rows)], k)), rights((*outer, k, *own[len(rows) :]))
            return [(converted(Traced(a), wide) * converted(Traced(b), wide))._atom]

        return monoid.fold(monoid.neutral, depth, term)

    result = converted(Traced(g.nest((*batch, *rows, *columns), entry)[0]), dtype)
    return new_array(result._atom, len(batch) < 2 or not g.reordered) if result.ndim else result


@implements(np.dot, method="dot")
def dot(a: Any, b: Any) -> Any:
    a, b = traced(a), traced(b)
    if not (a.ndim and b.ndim):
        return converted(a, a.dtype) * converted(b, b.dtype)
    if b.ndim < 3:
        return matmul(a, b)
    columns = moveaxis(b, -2, 0)
    flat = columns.reshape(columns.shape[0], np.size(columns, tuple(range(1, b.ndim))))
    return matmul(a, flat).reshape(a.shape[:-1] + columns.shape[1:])


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    a = ravel(a)
    return matmul(a.conj() if isinstance(a, Complex) else a, ravel(b))


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Any:
    return ravel(a)[:, None] * ravel(b)
