"""Functions of Python's standard library on traced values: orders, integers and `cmath`."""

from __future__ import annotations

import bisect
import cmath
import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from arrc.ir import prims as p
from arrc.stage import trees
from arrc.tracing import holds_traced
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import converted, real_only, required
from arrc.tracing.ops.control import while_loop
from arrc.tracing.python.branches import truth
from arrc.tracing.python.builtins import to_complex, to_float, to_int
from arrc.tracing.python.hooks import callee, collected
from arrc.tracing.python.lists import EMPTY, TracedList
from arrc.tracing.registry import FUNCTIONS, implements
from arrc.tracing.values import Array, Traced, known, traced


@implements(sorted)
def in_order(values: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    if isinstance(values, Array | TracedList):
        items = TracedList()
        items.extend(values)
        keys = items if key is None else collected(items, None, callee(key), TracedList())
        return _ordered(items, keys, reverse)
    plain = list(values)
    found = plain if key is None else list(map(callee(key), plain))
    if holds_traced(found):
        result = _ordered(TracedList.of(plain), TracedList.of(found), reverse)
        return [result[k] for k in range(len(plain))]
    return [plain[k] for k in sorted(range(len(plain)), key=found.__getitem__, reverse=reverse)]


in_order.always = in_order.takes_proxies = True  # type: ignore[attr-defined]


def _ordered(items: TracedList, keys: TracedList, reverse: Any) -> TracedList:
    if items.rows is EMPTY:
        return items
    if any(rows.ndim > 1 for rows in trees.leaves((items.rows, keys.rows))):
        raise TypeError("it takes numbers or tuples of them; use `np.argsort` for arrays")
    given = keys.rows if isinstance(keys.rows, tuple) else (keys.rows,)
    step = -1 if known(reverse) else 1  # either way, equal items keep their order
    columns = [real_only(column.copy())[::step] for column in given]
    order = np.lexsort(tuple(columns[::-1]))
    for column in columns:
        order = required(order, ~np.isnan(column).any(), "Python cannot sort a NaN")

    def picked(rows: Traced) -> Traced:
        return Traced(rows[::step][order][::step]._atom, rows._weak)

    return TracedList(trees.map_leaves(picked, items.rows))


def _bisection(side: str) -> Callable[..., Any]:
    return lambda a, x: to_int(FUNCTIONS[np.searchsorted](a, x, side))


implements(bisect.bisect_left)(_bisection("left"))
implements(bisect.bisect_right)(_bisection("right"))


def _integer(value: Any) -> Any:
    if traced(value).dtype.kind not in "iub":
        raise TypeError(f"it needs an integer, not {traced(value).dtype}")
    return to_int(value)


@implements(math.gcd)
def gcd(*integers: Any) -> Any:
    return to_int(reduce(np.gcd, map(_integer, integers), 0))


@implements(math.lcm)
def lcm(*integers: Any) -> Any:
    return reduce(
        lambda a, b: abs(a // FUNCTIONS[max](gcd(a, b), 1) * b), map(_integer, integers), 1
    )


@implements(math.isqrt)
def isqrt(n: Any) -> Any:
    n = converted(
        required(_integer(n), n >= 0, "`math.isqrt` needs a number that is not negative"), "u8"
    )
    root = converted(np.sqrt(n), "u8")  # which may be one too large
    return to_int(root - (root * root > n))


@implements(method="bit_length")
def bit_length(n: Any) -> Any:
    return 64 - to_int(Traced(current().apply(p.CLZ, abs(_integer(n))._atom)))


implements(method="bit_count")(lambda n: to_int(np.bitwise_count(n)))


@implements(pow)
def power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    fits = (exp >= 0) & (mod > 0) & (mod <= math.isqrt(2**63 - 1))
    m = required(_integer(mod), fits, "`pow` needs an exponent from 0, and a modulus up to 2**31")
    start = 1 % m, converted(_integer(base), int) % m, converted(_integer(exp), int)

    def square(state: Any) -> Any:
        result, factor, bits = state
        return np.where(bits & 1, result * factor % m, result), factor * factor % m, bits >> 1

    return to_int(while_loop(lambda state: state[2] > 0, square, start)[0])


@implements(math.dist)
def distance(a: Any, b: Any, /) -> Any:
    a, b = converted(a, float), converted(b, float)
    gap = required(a - b, a.shape[0] == b.shape[0], "the points must have one number of dimensions")
    return to_float(np.hypot.reduce(gap, initial=0.0))


@implements(math.isclose)
def is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b = to_float(a), to_float(b)
    allowed = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return truth((a == b) | (np.isfinite(a) & np.isfinite(b) & (abs(a - b) <= allowed)))


def _complex_function(name: str) -> Callable[..., Any]:
    def call(z: Any, /) -> Any:
        z = to_complex(z)
        result = getattr(np, name)(z)
        allowed = np.isfinite(result) | ~np.isfinite(z)
        return to_complex(
            required(result, allowed, f"`cmath.{name}` is undefined here, or too large")
        )

    return call


for _name in ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    implements(getattr(cmath, _name))(_complex_function(_name))
implements(cmath.phase)(lambda z: to_float(np.angle(to_complex(z))))
implements(cmath.polar)(lambda z: (to_float(abs(z)), to_float(np.angle(to_complex(z)))))
implements(cmath.rect)(
    lambda r, phi: to_complex(r * np.cos(to_float(phi)), r * np.sin(to_float(phi)))
)
