"""The functions that take a function."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from arrc.tracing.numpy.common import (
    axis_of,
    batched,
    converted,
    elementwise,
    required,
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

    lines = np.moveaxis(a, k, -1)
    result = batched(on_line, [1], lines)
    result = required(result, math.prod(lines.shape[:-1]) > 0, "the array has no line")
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

    function, args = callee(self.pyfunc), tuple(map(strong, args))

    def on_elements(*elements: Any) -> Any:
        """As in NumPy, a call on NumPy's scalars gives the types, and the others get Python's."""
        results = function(*(x.item() for x in elements))
        if not isinstance(results, tuple):
            return converted(results, (self.otypes or [traced(function(*elements)).dtype])[0])
        types = self.otypes or [traced(x).dtype for x in function(*elements)]
        return tuple(map(converted, results, types))

    some = bool(self.otypes) or reduce(operator.and_, (a.size > 0 for a in args))
    return required(elementwise(on_elements, *args), some, "an empty array needs `otypes`")
