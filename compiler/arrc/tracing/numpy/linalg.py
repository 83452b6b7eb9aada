"""`np.linalg`, over the standard library."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrc.tracing.calls import call_library
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import converted
from arrc.tracing.registry import implements
from arrc.tracing.values import Complex, Traced, operand, traced


def _inexact(*arrays: Any) -> list[Any]:
    """The arrays in the one type in which NumPy would compute."""
    given = list(map(traced, arrays))
    dtype = np.result_type(*(a.dtype if a.dtype.kind in "fc" else float for a in given))
    if dtype == "f2":
        raise TypeError("float16 is not supported")
    return [converted(a, dtype) for a in given]


def _unless_singular(result: Any, *inputs: Any) -> Any:
    """The library gives NaN where NumPy raises."""
    explained = np.False_
    for array in inputs:
        explained = explained | ~np.isfinite(array).all()
    fine = operand(explained | ~np.isnan(result).any()).atom
    parts = result.parts() if isinstance(result, Complex) else [result]
    checked = [Traced(current().checked(p._atom, fine, "the matrix is singular")) for p in parts]
    return Complex(*checked) if len(checked) == 2 else checked[0]


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = _inexact(a, b)
    return _unless_singular(call_library("solve" if b.ndim == 1 else "solve_matrix", a, b), a, b)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    (a,) = _inexact(a)
    return _unless_singular(call_library("inv", a), a)
