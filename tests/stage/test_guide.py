"""The examples in docs/language.md compile, and its idioms mean what NumPy's do."""

import re
from pathlib import Path

import numpy as np
import pytest

import arrkernel

GUIDE = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
IDIOMS = re.findall(r"^\| `(.*)` \| `(.*)` \|$", GUIDE, re.MULTILINE)
DATA = {
    "a": 2,
    "b": 5,
    "n": 2,
    "m": 3,
    "xs": np.array([1.5, -2, 7, 0, 7, 3]),
    "ys": np.arange(6.0),
    "ks": np.array([1, 0, 0, 1, 1, 0]),
    "mat": np.arange(12.0).reshape(2, 6),
}
HEADER = """
    import "/stdlib"
    def f (i: i64) (j: i64) = f64.i64 (10 * i + j)
    def idiom [k] (a: i64) (b: i64) (n: i64) (m: i64)
              (xs: [k]f64) (ys: [k]f64) (ks: [k]i64) (mat: [][k]f64) =
"""


@pytest.mark.parametrize(("python", "futhark"), IDIOMS, ids=[python for python, _ in IDIOMS])
def test_idiom(python, futhark):
    expected = eval(python, {"np": np, "f": lambda i, j: 10 * i + j, **DATA})
    result = arrkernel.compile(HEADER + futhark, backend="interp").idiom(**DATA)
    np.testing.assert_allclose(result, expected, strict=True)


def test_examples():
    examples = re.findall(r"```futhark\n(.*?)```", GUIDE, re.DOTALL)
    program = arrkernel.compile("\n".join(examples), backend="interp")
    assert program.distance([3, 0], [0, 4]) == 5
    assert program.dot_positives([1, -1, 2], [-5, 3, 4]) == 11
    assert program.horner([1, 2, 3], 10) == 321
    assert [part.tolist() for part in program.divisors([4, 3])] == [[3, 2], [1, 2, 4, 1, 3]]
    assert program.fibonacci(7).tolist() == [0, 1, 1, 2, 3, 5, 8]
    assert program.area(arrkernel.Variant("box", {"x": 2, "y": 3})) == 6


def test_maximum_skips_nan(backend):
    program = arrkernel.compile("def main xs = (f64.maximum xs, f64.minimum xs)", backend)
    assert program.main([np.nan, 1, np.nan, 2, np.nan]) == (2, 1)
