"""The functions that take a function."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from arrc.tracing.numpy.common import (
    axis_of,
    batched,
    converted,
    elementwise,
    strong,
)
from arrc.tracing.numpy.creation import arange, full
from arrc.tracing.python.hooks import callee
from arrc.tracing.registry import implements
from arrc.tracing.values import (
    traced,
)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    a = traced(arr)
    k = axis_of(axis, a.ndim)

    def on_line(line: Any) -> Any:
        return traced(callee(func1d)(line, *args, **kwargs))

    result = batched(on_line, [1], np.moveaxis(a, k, -1))
    new = range(a.ndim - 1, result.ndim)
    return np.moveaxis(result, tuple(new), tuple(range(k, k + len(new))))


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return callee(function)(
        *np.meshgrid(*(arange(n, dtype=dtype) for n in shape), indexing="ij"), **kwargs
    )


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = strong(x)
    several = isinstance(condlist, list | tuple) or traced(condlist).ndim > x.ndim
    masks = [converted(c, bool).ravel() for c in (condlist if several else [condlist])]
    if len(funclist) == len(masks) + 1:
        masks.append(~reduce(np.logical_or, masks))
    if len(funclist) != len(masks):
        raise ValueError("there must be a function for each condition, and at most one more")
    result = full(x.size, 0, x.dtype)
    for mask, f in zip(masks, funclist):
        result[mask] = callee(f)(x.ravel()[mask], *args, **kw) if callable(f) else f
    return result.reshape(x.shape)


@implements(np.vectorize.__call__)
def vectorized(self: Any, *args: Any) -> Any:
    if self.signature or self.excluded:
        raise TypeError("`signature` and `excluded` are not available; write a loop")

    def on_elements(*elements: Any) -> Any:
        results = callee(self.pyfunc)(*(x.item() for x in elements))
        several = isinstance(results, tuple)
        parts = results if several else (results,)
        types = self.otypes or [traced(x).dtype for x in parts]
        parts = tuple(map(converted, parts, types))
        return parts if several else parts[0]

    return elementwise(on_elements, *args)
