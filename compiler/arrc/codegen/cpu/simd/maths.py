"""`exp`, `log`, `sin`, `cos`, `tanh` and `pow` on vectors, within 4 ULP.

Each reduces its argument to a short interval and sums a Taylor series there, which has been
shortened by Chebyshev economisation to the precision that is needed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache

from arrc.codegen.llvm import DOUBLE, FLOAT, Code, Operand, Value, bits, mangled

LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412")
HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291049")
LARGEST_ANGLE = {32: 2.0**17, 64: 2.0**30}  # Beyond these, three parts of pi are too few.
TAYLOR_TERMS = 20

# The coefficients of each series, the interval of its variable, and its weight in the result.
_SERIES: dict[str, tuple[Callable[[int], float], float, float, float]] = {
    # exp r = 1 + r + r^2 * p(r)
    "exp": (lambda k: 1 / math.factorial(k + 2), -0.3467, 0.3467, 0.17),
    # log((1 + s) / (1 - s)) = 2s + s^3 * p(s^2) = 2s + 2s^3 / 3 + s^5 * q(s^2)
    "log": (lambda k: 2 / (2 * k + 3), 0, 0.02944, 0.015),
    "log tail": (lambda k: 2 / (2 * k + 5), 0, 0.02944, 0.0005),
    # sin r = r + r^3 * p(r^2), cos r = 1 + r^2 * p(r^2)
    "sin": (lambda k: (-1) ** (k + 1) / math.factorial(2 * k + 3), 0, 0.64, 0.7),
    "cos": (lambda k: (-1) ** (k + 1) / math.factorial(2 * k + 2), 0, 0.64, 0.9),
}


@cache
def coefficients(name: str, precision: int) -> list[float]:
    """The shortest polynomial whose error in the result stays under `2 ** -precision`."""
    term, low, high, weight = _SERIES[name]
    polynomial, allowed = [term(k) for k in range(TAYLOR_TERMS)], 2.0**-precision / weight
    slope, shift = 2 / (high - low), -(high + low) / (high - low)
    chebyshev = [[1.0], [shift, slope]]
    while len(chebyshev) < TAYLOR_TERMS:
        older, old = chebyshev[-2:]
        terms = zip([*old, 0], [0, *old], [*older, 0, 0])
        chebyshev.append([2 * (shift * a + slope * b) - c for a, b, c in terms])
    while True:
        highest = chebyshev[len(polynomial) - 1]
        amount = polynomial[-1] / highest[-1]
        allowed -= abs(amount)
        if allowed < 0:
            return polynomial
        polynomial = [c - amount * t for c, t in zip(polynomial[:-1], highest)]


@cache
def _parts(number: Fraction, digits: int, count: int) -> list[float]:
    """`count` floats of that many binary digits, whose sum is as close to `number` as can be."""
    mantissa, exponent = math.frexp(number)
    first = math.ldexp(round(mantissa * 2**digits), exponent - digits)
    return [first, *(_parts(number - Fraction(first), digits, count - 1) if count > 1 else ())]


class Maths:
    """The functions on vectors like `sample`, to `precision` bits if less than all will do."""

    def __init__(self, code: Code, sample: Value, precision: int = 0) -> None:
        self.code, self.type, self.width = code, sample.type, bits(sample.type)
        self.integers = sample.like(f"i{self.width}")
        self.fraction, self.bias = (23, 127) if self.width == 32 else (52, 1023)
        self.precision = precision or self.fraction + 2
        # Adding this rounds to an integer, which the low bits of the sum then hold.
        self.rounder = 1.5 * 2.0**self.fraction

    def exp(self, x: Value, tail: Value | None = None) -> Value:
        """`e ** (x + tail)`, where the tail is tiny."""
        limit = (self.bias + self.fraction + 3) * math.log(2)
        whole, r = self._reduce(self._clamp(x, -limit, limit), LN2, 2)
        curve = self._series("exp", r)
        if tail is None:
            near_one = self._fma(self._fma(curve, r, 1), r, 1)
        else:
            sum, error = _two_sum(r.coerce(1), r)
            near_one = sum + self._fma(
                r * r, curve, self._fma(tail, self._fma(r * r, curve, sum), error)
            )
        # In two factors, so that results may be subnormal or infinite.
        doubly_biased = whole + 2 * self.bias
        half = doubly_biased >> 1
        scaled = self._times(near_one, self._float(half << self.fraction))
        return self._times(scaled, self._float(doubly_biased - half << self.fraction))

    def tanh(self, x: Value) -> Value:
        size = self._clamp(self._call("fabs", x), None, self.fraction / 2)
        whole, r = self._reduce(size + size, LN2, 2)
        scale = self._float(whole + self.bias << self.fraction)
        less_one = self._fma(scale, self._fma(r * r, self._series("exp", r, 2), r), scale - 1)
        return self._call("copysign", less_one / (less_one + 2), x)

    def log(self, x: Value) -> Value:
        exponent, near_one = self._log_parts(x)
        high, low = _parts(LN2, self.fraction + 1, 2)
        return self._special_log(x, self._fma(exponent, high, self._fma(exponent, low, near_one)))

    def log2(self, x: Value) -> Value:
        exponent, near_one = self._log_parts(x)
        return self._special_log(x, self._fma(near_one, float(1 / LN2), exponent))

    def sin(self, x: Value) -> Value:
        """Good up to `LARGEST_ANGLE`, as `cos` is."""
        sign = self._bits(x) & -(1 << self.width - 1)
        return self._float(self._bits(self._wave(x, 0)) ^ sign)

    def cos(self, x: Value) -> Value:
        return self._wave(x, 1)

    def pow(self, x: Value, y: Value) -> Value:
        code, size = self.code, self._call("fabs", x)
        if self.width == 32:
            base, exponent = (code.cast("fpext", v, v.like(DOUBLE)) for v in (size, y))
            wide = Maths(code, base, precision=33)
            power = code.cast("fptrunc", wide.exp(exponent * wide.log(base)), x.like(FLOAT))
        else:
            high, low = self._long_log(size)
            product, error = self._two_product(y, self._special_log(size, high))
            ordinary = self._call("fabs", product) < 1000
            power = self.exp(product, code.select(ordinary, self._fma(y, low, error), 0))
        power = code.select(y.eq(0) | x.eq(1) | size.eq(1) & y.eq(y), 1, power)
        is_whole, half = self._call("floor", y).eq(y), y * 0.5
        is_odd = is_whole & self._call("floor", half).ne(half)
        power = code.select(is_odd, self._call("copysign", power, x), power)
        return code.select((x < 0) & (x > -math.inf) & ~is_whole, math.nan, power)

    def _wave(self, x: Value, quarter_turns: int) -> Value:
        """The sine of `|x|` plus that many quarter turns."""
        quadrant, r = self._reduce(self._call("fabs", x), HALF_PI, 3)
        quadrant, square = quadrant + quarter_turns, r * r
        sine = self._fma(r * square, self._series("sin", square), r)
        cosine = self._fma(square, self._series("cos", square), 1)
        chosen = self.code.select((quadrant << self.width - 1) < 0, cosine, sine)
        return self._float(self._bits(chosen) ^ (quadrant & 2) << self.width - 2)

    def _reduce(self, x: Value, period: Fraction, parts: int) -> tuple[Value, Value]:
        """The integer `n` and the small `r` for which `x = n * period + r`."""
        shifted = self._fma(x, float(1 / period), self.rounder)
        count = shifted - self.rounder
        for part in _parts(period, self.fraction + 1, parts):
            x = self._fma(count, -part, x)
        return self._bits(shifted) - self._rounder_bits(), x

    def _split(self, x: Value) -> tuple[Value, Value]:
        """`k` and `f` for which `x = 2 ** k * (1 + f)` and `1/2 <= (1 + f) ** 2 < 2`."""
        code, unit = self.code, 1 << self.fraction
        subnormal = x < 2.0 ** (1 - self.bias)
        root_half = (self.bias - 2) * unit + round(math.sqrt(2) * unit)
        raw = self._bits(code.select(subnormal, x * float(unit), x)) + (
            self.bias * unit - root_half
        )
        biased = self._float((raw >> self.fraction) + self._rounder_bits())
        offset = self.rounder + self.bias
        exponent = biased - code.select(subnormal, x.coerce(offset + self.fraction), offset)
        return exponent, self._float((raw & unit - 1) + root_half) - 1

    def _log_parts(self, x: Value) -> tuple[Value, Value]:
        exponent, f = self._split(x)
        s = f / (f + 2)
        square = s * s
        return exponent, self._fma(s, self._fma(square, self._series("log", square), -f), f)

    def _long_log(self, x: Value) -> tuple[Value, Value]:
        """The logarithm as a sum of two doubles, since a power magnifies its error."""
        exponent, f = self._split(x)
        below, below_error = _two_sum(f.coerce(2), f)
        inverse = f.coerce(1) / below
        s = self._times(f, inverse)
        s_low = self._fma(-s, below_error, self._fma(-s, below, f)) * inverse
        square, square_error = self._two_product(s, s)
        cube, cube_error = self._two_product(square, s)
        third, third_low = _parts(Fraction(2, 3), 53, 2)
        term, low = self._two_product(cube, cube.coerce(third))
        low += cube * third_low + (square_error * s + cube_error) * third
        low += 2 * s_low * (1 + square + square * square)
        ln2, ln2_low = _parts(LN2, 40, 1)[0], float(LN2 - Fraction(_parts(LN2, 40, 1)[0]))
        low += cube * square * self._series("log tail", square, 11) + exponent * ln2_low
        high = self._times(exponent, exponent.coerce(ln2))
        for part in (s + s, term):
            high, error = _two_sum(high, part)
            low += error
        return _two_sum(high, low + 0.0)

    def _special_log(self, x: Value, ordinary: Value) -> Value:
        select = self.code.select
        special = select(x < 0, math.nan, select(x.eq(0), -math.inf, x))
        return select((x > 0) & (x < math.inf), ordinary, special)

    def _series(self, name: str, x: Value, extra_bits: int = 0) -> Value:
        *rest, highest = coefficients(name, self.precision + extra_bits)
        total = x.coerce(highest)
        for coefficient in reversed(rest):
            total = self._fma(total, x, coefficient)
        return total

    def _clamp(self, x: Value, low: float | None, high: float) -> Value:
        """NaN stays."""
        x = self.code.select(x > high, high, x)
        return x if low is None else self.code.select(x < low, low, x)

    def _two_product(self, a: Value, b: Value) -> tuple[Value, Value]:
        product = self._times(a, b)
        return product, self._fma(a, b, -product)

    def _times(self, a: Value, b: Value) -> Value:
        """A product that is rounded, and not fused with a sum."""
        return self.code.binary("fmul", a, b)

    def _fma(self, a: Value, b: Operand, c: Operand) -> Value:
        return self._call("fma", a, a.coerce(b), a.coerce(c))

    def _call(self, name: str, *args: Value) -> Value:
        return self.code.call(f"llvm.{name}.{mangled(self.type)}", self.type, *args)

    def _bits(self, x: Value) -> Value:
        return self.code.cast("bitcast", x, self.integers)

    def _float(self, raw: Value) -> Value:
        return self.code.cast("bitcast", raw, self.type)

    def _rounder_bits(self) -> int:
        return (2 * (self.bias + self.fraction) + 1) << self.fraction - 1


def _two_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """A sum and its rounding error. `large` is zero, or has at least the exponent of `small`."""
    total = large + small
    return total, (large - total) + small


FUNCTIONS: dict[str, Callable[..., Value]] = {
    name: getattr(Maths, name) for name in ("exp", "log", "log2", "sin", "cos", "tanh", "pow")
}
