"""Every primitive on every type at its edges.

Nothing here comes from the compiler's table. Integers are checked against NumPy's fixed-width
arithmetic and strings of bits, and floats against exact fractions and the C library in doubles.
"""

import ctypes
import ctypes.util
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import arrkernel

INTEGERS = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)]
FLOATS = ["f16", "f32", "f64"]
LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


def dtype(t):
    return np.dtype(bool if t == "bool" else f"{t[0]}{int(t[1:]) // 8}")


def edges(t):
    if t == "bool":
        return np.array([False, True])
    if t in FLOATS:
        info = np.finfo(dtype(t))
        sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1 + info.eps, 1.5, 2.5, 3]
        sizes += [20.25, 100.75, 255.5, 2 / info.eps - 1, info.max, np.inf]
        sizes += [2.0**31, 2.0**32, 2.0**63] * (t != "f16")
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype(t))
    info = np.iinfo(dtype(t))
    values = [0, 1, 2, 3, 7, info.bits - 1, info.bits, info.bits + 1, 100, -1, -2, -7]
    values += [info.min, info.min + 1, info.max, info.max - 1, info.max // 2 + 1, info.max // 3]
    values += [2**60 + 2**36 + 1]  # Rounding this to f32 by way of f64 goes wrong.
    return np.unique(np.array([value % 2**64 for value in values], "u8").astype(dtype(t)))


def evaluate(backend, t, expressions, *columns):
    """Each expression over `a`, `b` and `c`, all in one kernel."""
    source = f"""entry main (as: []{t}) (bs: []{t}) (cs: []{t}) =
                   map3 (\\a b c -> ({", ".join(expressions)})) as bs cs"""
    results = arrkernel.compile(source, backend).main(*columns)
    return {text: results[name] for text, name in zip(expressions, results.dtype.names)}


def operands(t):
    """All pairs of edges, and a third column that runs through them at another pace."""
    values = edges(t)
    a, b = (np.array(column) for column in zip(*itertools.product(values, repeat=2)))
    return a, b, values[np.arange(len(a)) * 7 // 3 % len(values)]


def mismatches(text, found, wanted, good, *columns):
    assert found.dtype == wanted.dtype, text
    rows = zip(*(column[~good].tolist() for column in (found, wanted, *columns)))
    return [f"{text} at {args} is {x}, not {y}" for x, y, *args in rows][:4]


def integer_expectations(t, a, b, c):
    width, kind = 8 * a.itemsize, a.dtype.type

    def each(function, result=a.dtype):
        exact = map(function, a.tolist(), b.tolist())
        return np.array([value % 2**64 for value in exact], "u8").astype(result)

    def bits(x):
        return np.binary_repr(x, width)

    def shifted(x, distance, fill):
        return int((fill * min(distance % 2**width, width) + bits(x))[:width], 2)

    divisor, by = np.where(b == 0, kind(1), b), "(if b == 0 then 1 else b)"
    high = each(lambda x, y: x * y // 2**width)
    expected = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        f"a / {by}": a // divisor,
        f"a % {by}": a % divisor,
        f"a // {by}": each(lambda x, y: math.trunc(Fraction(x, y or 1))),
        f"a %% {by}": np.fmod(a, divisor),
        f"a ** {t}.max b 0": a ** np.maximum(b, 0),
        "-a": -a,
        "!a": ~a,
        "a & b": a & b,
        "a | b": a | b,
        "a ^ b": a ^ b,
        "a << b": each(lambda x, y: x * 2 ** min(y % 2**width, width)),
        "a >> b": each(lambda x, y: shifted(x, y, bits(x)[0] if t[0] == "i" else "0")),
        f"a {t}.>>> b": each(lambda x, y: shifted(x, y, "0")),
        f"{t}.abs a": np.abs(a),
        f"{t}.sgn a": np.sign(a),
        f"{t}.min a b": np.minimum(a, b),
        f"{t}.max a b": np.maximum(a, b),
        f"{t}.mul_hi a b": high,
        f"{t}.mad_hi a b c": high + c,
        f"{t}.popc a": each(lambda x, _: bits(x).count("1"), "i4"),
        f"{t}.clz a": each(lambda x, _: width - len(bits(x).lstrip("0")), "i4"),
        f"{t}.ctz a": each(lambda x, _: width - len(bits(x).rstrip("0")), "i4"),
        f"{t}.get_bit {width - 1} a": each(lambda x, _: int(bits(x)[0]), "i4"),
        f"{t}.set_bit 0 a 0": each(lambda x, _: int(bits(x)[:-1] + "0", 2)),
    }
    # Constant operands take other paths through the simplifier and the code generator.
    for constant in (1, 2, 7, 64) + (-1, -4) * (t[0] == "i"):
        expected[f"a / ({constant})"] = a // kind(constant)
        expected[f"a % ({constant})"] = a % kind(constant)
        expected[f"a // ({constant})"] = each(lambda x, _, k=constant: math.trunc(Fraction(x, k)))
        expected[f"a %% ({constant})"] = np.fmod(a, kind(constant))
    return expected | {f"a ** {n}": a ** kind(n) for n in (0, 2, 3)} | {"a << 64": a & 0}


def comparisons(a, b):
    return {"a == b": a == b, "a != b": a != b, "a < b": a < b, "a <= b": a <= b} | {
        "a > b": a > b,
        "a >= b": a >= b,
        "!(a < b)": ~(a < b),
        "a == a": a == a,
    }


@pytest.mark.parametrize("t", [*INTEGERS, "bool"])
def test_integers_and_truth_values(backend, t):
    a, b, c = operands(t)
    with np.errstate(all="ignore"):
        logic = {"a && b": a & b, "a || b": a | b, "!a": ~a}
        expected = logic if t == "bool" else integer_expectations(t, a, b, c)
        expected |= comparisons(a, b)
        for target in [*INTEGERS, *FLOATS, "bool"]:
            # On its way to an unsigned type, an integer is widened with zeros.
            source = a.view(f"u{a.itemsize}") if target[0] == "u" else a
            expected[f"{target}.{t} a"] = source.astype(dtype(target))
    found = evaluate(backend, t, expected, a, b, c)
    problems = [
        line
        for text, wanted in expected.items()
        for line in mismatches(text, found[text], wanted, found[text] == wanted, a, b)
    ]
    assert not problems, "\n".join(problems)


def in_c(name, *columns):
    """A function of the C library, in double precision."""
    signature = [ctypes.c_double if x.dtype.kind == "f" else ctypes.c_int for x in columns]
    function = ctypes.CFUNCTYPE(ctypes.c_double, *signature)((name, LIBM))
    return np.array([*map(function, *(x.tolist() for x in columns))]).astype(columns[0].dtype)


def fused(a, b, c):
    """`a * b + c` by exact fractions, rounded once."""

    def one(x, y, z, near):
        if not np.isfinite([x, y, z, near]).all():
            return near
        exact = Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
        around = [near, *(np.nextafter(near, type(near)(end)) for end in (np.inf, -np.inf))]
        return min(filter(np.isfinite, around), key=lambda r: abs(Fraction(float(r)) - exact))

    return np.array([*map(one, a, b, c, in_c("fma", a, b, c))])


def exact_float_expectations(t, a, b, c):
    unsigned, exponents = f"u{t[1:]}", np.where(np.abs(b) < 300, b, 0).astype("i4")
    expected = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "a / b": a / b,
        "a % b": in_c("fmod", a, b),
        "-a": -a,
        # What holds for integers does not for these.
        "a + 0": a + 0,
        "a * 0": a * 0,
        "a - a": a - a,
        "0 - a": 0 - a,
        "a / 3": a / 3,
        f"{t}.recip a": 1 / a,
        f"{t}.abs a": in_c("fabs", a),
        f"{t}.round a": in_c("rint", a),
        f"{t}.copysign a b": in_c("copysign", a, b),
        f"{t}.nextafter a b": np.where(a == b, b, np.nextafter(a, b)),
        f"{t}.ldexp a (if {t}.abs b < 300 then i32.{t} b else 0)": in_c("ldexp", a, exponents),
        f"{t}.isnan a": a != a,
        f"{t}.isinf a": np.abs(a) == np.inf,
        f"{t}.to_bits a": a.view(dtype(unsigned)),
        f"{t}.from_bits ({t}.to_bits a ^ 1)": (a.view(dtype(unsigned)) ^ 1).view(a.dtype),
        f"bool.{t} a": a != 0,
    }
    expected |= {f"{t}.{name} a": in_c(name, a) for name in ("sqrt", "floor", "ceil", "trunc")}
    return expected | {f"{to}.{t} a": a.astype(dtype(to)) for to in FLOATS} | comparisons(a, b)


def near_float_expectations(t, a, b, c):
    """Each with its allowed error in units in the last place; a zero may then have either sign."""
    names = "cbrt exp log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh"
    expected = {f"{t}.{name} a": (in_c(name, a), 4) for name in [*names.split(), "atanh", "erf"]}
    return expected | {
        f"{t}.fma a b c": (fused(a, b, c), 1 if t == "f16" else None),  # f16 goes by way of f32.
        f"{t}.min a b": (in_c("fmin", a, b), 0),
        f"{t}.max a b": (in_c("fmax", a, b), 0),
        f"{t}.sgn a": (np.sign(a), 0),
        f"{t}.rsqrt a": ((1 / np.sqrt(a.astype("f8"))).astype(a.dtype), 2),
        f"{t}.atan2 a b": (in_c("atan2", a, b), 4),
        f"{t}.hypot a b": (in_c("hypot", a, b), 4),
        "a ** b": (in_c("pow", a, b), 4),
        "a ** 2": (a * a, 1),
        "a ** 0.5": (in_c("pow", a, np.full_like(a, 0.5)), 4),
        f"{t}.erfc a": (in_c("erfc", a), 8),
        f"{t}.gamma a": (in_c("tgamma", a), 16),
        f"{t}.lgamma a": (in_c("lgamma", a), 16),
    }


@pytest.mark.parametrize("t", FLOATS)
@np.errstate(all="ignore")
def test_floats(backend, t):
    a, b, c = operands(t)
    exact, near = exact_float_expectations(t, a, b, c), near_float_expectations(t, a, b, c)
    found, problems = evaluate(backend, t, [*exact, *near], a, b, c), []
    for text, given in found.items():
        wanted, ulps = near.get(text) or (exact[text], None)
        good = (given == wanted) | ((given != given) & (wanted != wanted))
        if ulps:
            # The logarithm of gamma crosses zero, where no library is relatively precise.
            scale = np.fmax(abs(wanted), 1) if "lgamma" in text else abs(wanted)
            good |= abs(given - wanted) <= ulps * (scale - np.nextafter(scale, -1, dtype=a.dtype))
            good &= np.isinf(given) == np.isinf(wanted)
        elif ulps is None and "copysign" not in text:
            good &= (wanted != 0) | (np.signbit(given) == np.signbit(wanted))
        problems += mismatches(text, given, wanted, good, a, b, c)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize("t", FLOATS)
def test_floats_convert_to_integers_alike_everywhere(backend, t):
    """What a finite value out of range gives is open, but not up to the back end."""
    a, conversions = edges(t), [f"{target}.{t} a" for target in INTEGERS]
    found, reference = (evaluate(each, t, conversions, a, a, a) for each in (backend, "interp"))
    for target, text in zip(INTEGERS, conversions):
        info = np.iinfo(dtype(target))
        for x, given, other in zip(a.tolist(), found[text].tolist(), reference[text].tolist()):
            whole = math.trunc(x) if math.isfinite(x) else 0
            assert given == (whole if info.min <= whole <= info.max else other), (text, x)


@pytest.mark.parametrize("t", ["f32", "f64"])
def test_angles_in_half_turns(backend, t):
    a = np.array([0, 0.25, -0.25, 0.75, 4096.25, -1000.25], dtype(t))
    root, unit = math.sqrt(0.5), np.array([0, 1, -1, 1, -1, 0], dtype(t))
    expected = {
        f"{t}.sinpi a": [0, root, -root, root, root, -root],
        f"{t}.cospi a": [1, root, root, -root, root, root],
        f"{t}.tanpi a": [0, 1, -1, -1, 1, -1],
        f"{t}.asinpi b": unit / 2,
        f"{t}.acospi b": 0.5 - unit / 2,
        f"{t}.atanpi b": unit / 4,
        f"{t}.atan2pi b (-1)": [1, 0.75, -0.75, 0.75, -0.75, 1],
        f"{t}.lerp 2 6 b": 2 + 4 * unit,
        f"{t}.mad a b 1": a * unit + 1,
    }
    for text, given in evaluate(backend, t, expected, a, unit, a).items():
        np.testing.assert_allclose(given, expected[text], rtol=8 * np.finfo(a.dtype).eps)


@pytest.mark.parametrize("t", ["i8", "u32", "i64"])
def test_refused_operands_are_located_errors(backend, t):
    symbols = ["/", "%", "//", "%%"] + ["**"] * (t[0] == "i")
    lines = "".join(f"\n  case {k} -> a {symbol} b" for k, symbol in enumerate(symbols))
    source = f"entry main (k: i32) = map2 (\\(a: {t}) b -> match k{lines}\n  case _ -> a)"
    main = arrkernel.compile(source, backend).main
    for k, symbol in enumerate(symbols):
        with pytest.raises(arrkernel.RunError, match=f":{k + 2}:"):
            main(k, [5, 6], [1, -1 if symbol == "**" else 0])
        assert main(k, [5], [1]).tolist() == [0 if "%" in symbol else 5]
