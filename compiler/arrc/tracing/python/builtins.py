"""Python's built-in functions and the `math` module, on traced values."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from arrc.ir import prims as p
from arrc.ir.types import F64, I64, Const
from arrc.tracing import holds_traced, integers
from arrc.tracing.graph import current
from arrc.tracing.python.branches import choose, truth
from arrc.tracing.registry import FUNCTIONS, implements
from arrc.tracing.values import Array, Complex, Traced, known, operand, traced

_MISSING: Any = object()


def _scalar(value: Any) -> Any:
    value = traced(value)
    return value.reshape(())[()] if value.ndim else value


@implements(len)
def length(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Array) and value.ndim else len(value)


@implements(float)
def to_float(value: Any) -> Any:
    return Traced(current().convert(operand(_scalar(value)).atom, F64), weak=True)


@implements(int, math.trunc)
def to_int(value: Any) -> Any:
    g, atom = current(), operand(_scalar(value)).atom
    if atom.scalar.is_float or atom.scalar.highest > I64.highest:
        fits = g.apply(p.LT, g.apply(p.ABS, g.convert(atom, F64)), Const(F64, 2.0**63))
        if g.assumptions.specialise(fits) is None:
            atom = g.checked(atom, fits, "this number is NaN, or too large for a 64-bit integer")
        elif not known(Traced(fits)):
            return int(known(Traced(atom)))
    result = g.convert(atom, I64)
    if not atom.scalar.is_float and atom.scalar.bits < 64:
        g.magnitudes[result] = atom.scalar.bits
    return Traced(result, weak=True)


implements(bool)(lambda value: truth(value))


@implements(complex)
def to_complex(real: Any, imag: Any = 0.0) -> Any:
    real, imag = traced(real), traced(imag)
    if isinstance(real, Complex) or isinstance(imag, Complex):
        z = real + 1j * imag
        real, imag = z.real, z.imag
    return Complex(to_float(real), to_float(imag))


@implements(round)
def rounded(value: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return to_int(np.rint(value) if value.dtype.kind == "f" else value)
    if value._weak:  # Python rounds in decimal
        return round(known(value), known(ndigits))
    return np.round(value, ndigits)


@implements(method="item")
def item(a: Any, *index: Any) -> Any:
    value = _scalar(a[index] if len(index) > 1 else a.ravel()[index] if index else a)
    kinds: dict[str, Any] = {"b": truth, "f": to_float, "c": to_complex}
    return kinds.get(value.dtype.kind, to_int)(value)


@implements(method="tolist")
def to_list(a: Any) -> Any:
    return [to_list(row) for row in a] if a.ndim else item(a)


def _extremum(wins: Callable[[Any, Any], Any], prim: p.Prim) -> Callable[..., Any]:
    """As in Python, the first of several is kept, and so is a NaN that comes first."""

    def pick(key: Any, best: Any, new: Any) -> Any:
        pair = [traced(x) for x in (best, new) if isinstance(x, Traced | int)]
        if key is None and [(x.dtype, x._weak) for x in pair] == [(I64.dtype, True)] * 2:
            g, atoms = current(), [x._atom for x in pair]
            result = g.formula(prim, *atoms)
            g.magnitudes[result] = max(integers.magnitude(g, atom) for atom in atoms)
            return result.value if isinstance(result, Const) else Traced(result, weak=True)
        better = wins(key(new), key(best)) if key else wins(new, best)
        return choose(better, lambda: new, lambda: best)

    def extremum(*args: Any, key: Any = None, default: Any = _MISSING) -> Any:
        values = args[0] if len(args) == 1 else args
        if isinstance(values, Traced) and values.ndim == 1 and key is None and default is _MISSING:
            best = (np.fmax if prim is p.MAX else np.fmin).reduce(values)
            return np.where(np.isnan(values[0]), values[0], best)[()]
        values = list(values)
        if not values and default is _MISSING:
            raise ValueError("the sequence is empty")
        return reduce(partial(pick, key), values) if values else default

    return extremum


def _always(function: Any, implementation: Callable[..., Any]) -> None:
    """A generator does not show whether it holds traced values."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not isinstance(args[0], Array | np.ndarray):
            args = (list(args[0]),)
        return (implementation if holds_traced(args) else function)(*args, **kwargs)

    call.always = True  # type: ignore[attr-defined]
    implements(function)(call)


_always(max, _extremum(operator.gt, p.MAX))
_always(min, _extremum(operator.lt, p.MIN))


def _quantifier(function: Any, decisive: bool) -> None:
    def call(values: Any) -> Any:
        if isinstance(values, Array) and values.ndim == 1:
            return truth(values.any() if decisive else values.all())
        result: Any = not decisive
        for value in values:
            if (holds := truth(value)) is decisive:
                return decisive
            result = result | holds if decisive else result & holds
        return result

    call.always = True  # type: ignore[attr-defined]
    implements(function)(call)


_quantifier(any, True)
_quantifier(all, False)


@implements(sum)
def total(values: Any, start: Any = 0) -> Any:
    if isinstance(values, Array) and values.ndim:
        return start + np.sum(values, axis=0, dtype=(start + np.zeros((), values.dtype)).dtype)
    return sum(values, start)


def _stand_in(value: Any) -> Any:
    """A value of the type that a traced one has under NumPy."""
    if not isinstance(value, Array):
        return value
    real, zero = value.real, np.zeros((), value.dtype)
    return zero if real._view else zero.item() if real._weak else zero[()]


implements(isinstance)(lambda value, kinds: isinstance(_stand_in(value), kinds))
implements(type)(lambda value: type(_stand_in(value)))
implements(np.isscalar)(lambda element: isinstance(_stand_in(element), numbers.Number | np.generic))
implements(hasattr)(lambda value, name: hasattr(_stand_in(value), name))


def _real_function(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        return Traced(operand(ufunc(*map(to_float, args))).atom, weak=True)

    return call


def _primitive(prim: p.Prim) -> Callable[..., Any]:
    return lambda x: Traced(current().apply(prim, operand(x).atom))


_SAME_NAMES = """sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh fabs fmod
copysign nextafter degrees radians isnan isinf isfinite"""
_MATH: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAMES.split()},
    **{
        f"a{n}": getattr(np, f"arc{n}")
        for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
    },
    **{prim.name: _primitive(prim) for prim in (p.ERF, p.ERFC, p.GAMMA, p.LGAMMA)},
    "pow": np.power,
    "hypot": lambda *xs: reduce(np.hypot, xs, 0.0),
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
}
FUNCTIONS.update({getattr(math, name): _real_function(f) for name, f in _MATH.items()})
implements(math.floor)(lambda x: to_int(np.floor(x) if x.dtype.kind == "f" else x))
implements(math.ceil)(lambda x: to_int(np.ceil(x) if x.dtype.kind == "f" else x))
