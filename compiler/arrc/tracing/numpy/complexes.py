"""NumPy's ufuncs on complex numbers, in terms of those on real ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrc.ir.types import Const
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import converted, elementwise, kind_of
from arrc.tracing.values import Complex, Traced


def apply_complex(ufunc: np.ufunc, args: Sequence[Any]) -> Any:
    if ufunc.__name__ not in _RULES:
        current().fail(
            f"`{ufunc.__name__}` is not available on complex numbers", "Use `.real` and `.imag`."
        )
    *types, _ = ufunc.resolve_dtypes((*map(kind_of, args), None))

    def on_elements(*elements: Any) -> Any:
        # A real factor or term stays real, which saves work on its zero.
        mixed = ufunc in (np.add, np.subtract, np.multiply, np.divide)
        kept = (mixed and not isinstance(x, Complex) for x in elements)
        wanted = (np.finfo(type).dtype if real else type for type, real in zip(types, kept))
        return _RULES[ufunc.__name__](*map(converted, elements, wanted))

    return elementwise(on_elements, *args)


def _add(a: Any, b: Any) -> Complex:
    imags = [z.imag for z in (a, b) if isinstance(z, Complex)]
    return Complex(a.real + b.real, sum(imags[1:], imags[0]))


def _multiply(a: Any, b: Any) -> Complex:
    a, b = (a, b) if isinstance(a, Complex) else (b, a)
    if not isinstance(b, Complex):
        return Complex(a.real * b, a.imag * b)
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _divide(a: Any, b: Any) -> Any:
    """Smith's method, which does not overflow where the quotient does not."""
    if not isinstance(b, Complex):
        return Complex(a.real / b, a.imag / b)
    wide = abs(b.real) >= abs(b.imag)
    large, small = np.where(wide, b.real, b.imag), np.where(wide, b.imag, b.real)
    x, y = np.where(wide, a.real, a.imag), np.where(wide, a.imag, a.real)
    ratio = np.where(large == 0, 0, small / large)
    scale = 1 / (large + small * ratio)
    return Complex((x + y * ratio) * scale, np.where(wide, y - x * ratio, x * ratio - y) * scale)


def _absolute(z: Any) -> Any:
    """NumPy's own formula, which vectorises where a call of `hypot` does not."""
    x, y = abs(z.real), abs(z.imag)
    large, small = np.where(x < y, y, x), np.where(x < y, x, y)
    ratio = small / np.where(large == 0, 1, large)
    size = np.where(z == 0, 0, large * np.sqrt(1 + ratio * ratio))
    return np.where(np.isinf(x) | np.isinf(y), np.inf, size)


def _exp(z: Any) -> Complex:
    size = np.exp(z.real)
    is_real = (z.imag == 0) & ~np.isfinite(size)
    return Complex(size * np.cos(z.imag), np.where(is_real, z.imag, size * np.sin(z.imag)))


def _log(z: Any) -> Complex:
    return Complex(np.log(abs(z)), np.arctan2(z.imag, z.real))


def _sqrt(z: Any) -> Complex:
    large = np.sqrt(abs(z) / 2 + abs(z.real) / 2)
    small = np.where(large == 0, 0, abs(z.imag) / (2 * large))
    right = z.real >= 0
    return Complex(
        np.where(right, large, small), np.copysign(np.where(right, small, large), z.imag)
    )


def _power(z: Any, w: Any) -> Any:
    """As in NumPy, a small whole power is a product."""
    exponent, imag = (part._atom for part in w.parts())
    if isinstance(exponent, Const) and isinstance(imag, Const) and not imag.value:
        n = exponent.value
        if 0 < abs(n) < 100 and n == int(n):
            result = z
            for bit in bin(int(abs(n)))[3:]:
                result = result * result * z if bit == "1" else result * result
            return result if n > 0 else 1 / result
    return np.where(w == 0, 1, np.where(z == 0, 0, _exp(w * _log(z))))


def _turned(z: Any) -> Complex:
    """`z * 1j`."""
    return Complex(-z.imag, z.real)


def _sinh(z: Any) -> Complex:
    return Complex(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag))


def _cosh(z: Any) -> Complex:
    return Complex(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag))


def _tanh(z: Any) -> Any:
    t, u = np.tanh(z.real), np.tan(z.imag)
    return Complex(t, u) / Complex(t.dtype.type(1) + 0 * t, t * u)


def _expm1(z: Any) -> Complex:
    real = np.expm1(z.real) * np.cos(z.imag) - 2 * np.sin(z.imag / 2) ** 2
    return Complex(real, np.exp(z.real) * np.sin(z.imag))


# The inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987).


def _roots_around_one(z: Any) -> tuple[Complex, Complex]:
    return _sqrt(Complex(1 - z.real, -z.imag)), _sqrt(Complex(1 + z.real, z.imag))


def _arcsin(z: Any) -> Complex:
    a, b = _roots_around_one(z)
    return Complex(np.arctan2(z.real, (a * b).real), np.arcsinh((a.conj() * b).imag))


def _arccos(z: Any) -> Complex:
    a, b = _roots_around_one(z)
    return Complex(2 * np.arctan2(a.real, b.real), np.arcsinh((b.conj() * a).imag))


def _arccosh(z: Any) -> Complex:
    w = _arccos(z)
    return Complex(abs(w.imag), np.copysign(w.real, z.imag))


def _arctanh(z: Any) -> Complex:
    x, y = abs(z.real), z.imag
    real = np.copysign(np.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4, z.real)
    return Complex(real, np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


def _ordered(test: np.ufunc) -> Callable[[Any, Any], Any]:
    """By the real parts, and then by the imaginary ones."""

    def compare(a: Any, b: Any) -> Any:
        numbers = ~np.isnan(a.imag) & ~np.isnan(b.imag)
        return np.where(a.real == b.real, test(a.imag, b.imag), test(a.real, b.real) & numbers)

    return compare


def _either_part(test: Callable[[Any], Traced]) -> Callable[[Any], Any]:
    return lambda z: test(z.real) | test(z.imag)


_RULES: dict[str, Callable[..., Any]] = {
    "add": _add,
    "subtract": lambda a, b: _add(a, -b),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "square": lambda z: z * z,
    "reciprocal": lambda z: 1 / z,
    "negative": lambda z: Complex(-z.real, -z.imag),
    "positive": lambda z: z,
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "absolute": _absolute,
    "sign": lambda z: np.where(z == 0, z, z / abs(z)),
    "rint": lambda z: Complex(np.rint(z.real), np.rint(z.imag)),
    "exp": _exp,
    "log": _log,
    "log2": lambda z: _log(z) / math.log(2),
    "log10": lambda z: _log(z) / math.log(10),
    "sqrt": _sqrt,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": lambda z: -_turned(_sinh(_turned(z))),
    "cos": lambda z: _cosh(_turned(z)),
    "tan": lambda z: -_turned(_tanh(_turned(z))),
    "exp2": lambda z: _exp(z * math.log(2)),
    "expm1": _expm1,
    "log1p": lambda z: _log(1 + z),
    "float_power": _power,
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": lambda z: -_turned(_arctanh(_turned(z))),
    "arcsinh": lambda z: -_turned(_arcsin(_turned(z))),
    "arccosh": _arccosh,
    "arctanh": _arctanh,
    **{f.__name__: _ordered(f) for f in (np.less, np.less_equal, np.greater, np.greater_equal)},
    "maximum": lambda a, b: np.where(np.isnan(a) | (a >= b), a, b),
    "minimum": lambda a, b: np.where(np.isnan(a) | (a <= b), a, b),
    "fmax": lambda a, b: np.where(np.isnan(b) | (a >= b), a, b),
    "fmin": lambda a, b: np.where(np.isnan(b) | (a <= b), a, b),
    "logical_not": lambda z: z == 0,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_xor": lambda a, b: (a != 0) ^ (b != 0),
    "equal": lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    "not_equal": lambda a, b: (a.real != b.real) | (a.imag != b.imag),
    "isnan": _either_part(np.isnan),
    "isinf": _either_part(np.isinf),
    "isfinite": lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
}
