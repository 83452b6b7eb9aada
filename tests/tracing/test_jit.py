"""Calls of `jit` functions: their arguments, their reuse, their mistakes and their neighbours."""

import inspect
import math
import pickle
import subprocess
import sys
from collections import namedtuple
from operator import add

import numpy as np
import pytest

import arrkernel
from arrkernel import CompileError, RunError, jit, ops

XS = np.array([3, -1, 4], "f4")
Point = namedtuple("Point", "y x")


@jit(backend="interp")
def dot(xs, ys):
    return ops.fold(lambda a, b: a + b, 0, ops.zip_with(lambda x, y: x * y, xs, ys))


def test_new_lengths_and_values_compile_nothing():
    traces = []

    def f(xs, ys, k):
        traces.append(xs.dtype)
        return (xs[1:] - ys[:-1]).sum() + k

    compiled = jit(f, backend="interp")
    for n in (5, 0, 1, 2, 300):
        assert compiled(np.ones(n, "i4"), np.zeros(n, "i4"), n) == max(n - 1, 0) + n
    compiled(XS, XS, 1)
    assert traces == ["i4", "f4"]


def test_a_zip_and_a_fold_are_one_kernel():
    f = jit(dot, backend="cpu")
    assert (f(XS, XS), f.stats.kernels) == (26, 1)
    assert "reduce_comm" in f.show("ir")
    assert jit(dot, backend="cpu", disable=["fuse"])(XS, XS) == 26


def test_arguments_and_results_keep_their_containers():
    @jit(backend="interp")
    def f(point, *rest, table, combine=np.add, unused=None):
        total = combine(point.x, rest[0]) * table["a"]
        return Point(total, (point.y,)), {"z": XS * rest[0], "shape": ops.shape(table["a"])}

    point, others = f(Point(1, 2), 3.0, table={"a": XS})
    assert point.y.tolist() == [15, -5, 20] and point.y.dtype == "f8" and point.x == (1,)
    assert others["z"].dtype == "f4" and others["shape"] == (3,)
    assert f(Point(1, 2), 3.0, table={"a": XS}, combine=np.subtract)[0].y[0] == -3


def test_arguments_in_any_form():
    records = np.array([(1, 2.0), (3, 4.0)], [("a", "i4"), ("b", ">f8")])
    f = jit(lambda rows: ops.map(lambda row: row["a"] * row["b"], rows), backend="interp")
    assert f(records).tolist() == [2, 12]
    assert dot([1, 2], np.arange(4)[::-2]) == 5
    with pytest.raises(TypeError, match="dates"):
        dot(XS.astype("M8[s]"), XS)


def test_a_jit_function_calls_another():
    assert jit(lambda xs: dot(xs, xs + 1) + dot(XS, XS), backend="interp")(XS) == 32 + 26


def test_pickling():
    assert pickle.loads(pickle.dumps(dot)) is dot
    assert pickle.loads(pickle.dumps(jit(add, backend="interp")))(1, 2) == 3


def escape(xs):
    seen = []
    ops.map(lambda x: seen.append(x) or x, xs)
    return seen[0] + 1  # here


MISTAKES = [
    (lambda xs: 1 if xs > 0 else 0, "ambiguous"),
    (lambda xs: xs if xs[0] > 0 else 0, r"\[\]float32 on one path and int64 on another"),
    (lambda xs: math.factorial(xs.argmax()), "Python needs this value now"),
    (lambda xs: xs.tofile("xs"), "`.tofile` is not available"),
    (lambda xs: xs & 1, "`bitwise_and` does not apply to float32 and int64"),
    (lambda xs: xs[xs[0]], "an index must be an integer, not float32"),
    (lambda xs: xs[0, 1], "1 dimension cannot take 2 indices"),
    (lambda xs: np.packbits(xs), "`np.packbits` is not available"),
    (lambda xs: np.linalg.tensorinv(xs), "`np.linalg.tensorinv` is not available"),
    (lambda xs: np.add(xs, 1, order="F"), "unexpected keyword argument .order"),
    (lambda xs: ops.map(xs, np.exp), "order of the arguments"),
    (lambda xs: ops.zip_with(lambda x: x, xs, xs), "takes 1 argument.*given 2"),
    (lambda xs: ops.zip_with(add, xs, xs[None]), "1 and 2 dimensions"),
    (lambda xs: ops.fold(lambda a, b: a < b, 0, xs), "combines float32 values, but returns bool"),
    (lambda xs: ops.cond(xs[0], 1, 2), "must be a bool"),
    (lambda xs: ops.cond(xs[0] > 0, xs, 2), r"one is \[\]float32, the other int64"),
    (lambda xs: ops.cond(xs[0] > 0, lambda: 1, lambda: 2), "values, not functions"),
    (lambda xs: ops.while_loop(lambda x: x < 9, lambda x: x > 1, xs[0]), "step returns bool"),
    (lambda xs: ops.generate(3, lambda i: xs[:i]), "shape depends on its arguments"),
    (lambda xs: ops.stencil(sum, "reflect", xs), "ops.mirror"),
    (escape, "escaped from the lambda"),
]
FAILURES = [
    (lambda xs: xs + xs[1:], r"shapes \(3,\) and \(2,\) cannot be broadcast"),
    (lambda xs: ops.zip_with(add, xs, xs[:1]), r"the shapes \(3,\) and \(1,\)"),
    (lambda xs: ops.reshape((2, 2), xs), r"\(3,\) cannot be reshaped to \(2, 2\)"),
    (lambda xs: ops.generate(xs[1].astype(int), abs), "negative size -1"),
    (lambda xs: ops.generate(3, lambda i: xs[i - 1]), r"index \[-1\] is out of bounds"),
]


@pytest.mark.parametrize(
    ("kind", "f", "complaint"),
    [(CompileError, *each) for each in MISTAKES] + [(RunError, *each) for each in FAILURES],
)
def test_a_mistake_is_reported_at_its_line(kind, f, complaint):
    with pytest.raises(kind, match=complaint) as caught:
        jit(f, backend="interp")(XS)
    lines, first = inspect.getsourcelines(f)
    line = first + 3 * (f is escape)
    assert str(caught.value).startswith(f"{__file__}:{line}:")
    assert lines[line - first].rstrip() in str(caught.value)


def test_a_value_cannot_leave_its_function():
    seen = []
    jit(lambda xs: seen.append(xs) or xs, backend="interp")(XS)
    with pytest.raises(CompileError, match="only inside a function"):
        seen[0] + 1
    with pytest.raises(CompileError, match="escaped from the `jit` function"):
        jit(lambda xs: xs + seen[0], backend="interp")(XS)


LIBRARY = """
def norm [n] (v: [n]f32) = f32.sqrt (f32.sum (map (\\x -> x * x) v))
def padded 't [n] (x: t) (xs: [n]t) = [x] ++ xs
def positives (xs: []f32) = filter (> 0) xs
def zeroed [n] (xs: *[n]f32) (i: i32) = xs with [i] = [0, 9][i]
def inner [n] (xs: [n]f32) (ys: [n]f32) = {total = f32.sum (map2 (*) xs ys)}
"""


def test_calls_of_the_language_s_functions(backend):
    lib = arrkernel.compile(LIBRARY, backend=backend)

    def f(m):
        rows = ops.generate(m.shape[0], lambda i: lib.padded(lib.norm(m[i]), m[i]))
        return rows, lib.positives(m[1]) * 2, lib.zeroed(m[0], 0) + m[0], lib.inner(m[0], m[1])

    rows, doubled, sums, record = jit(f, backend=backend)(np.array([[3, 4], [-6, 8]], "f4"))
    assert rows.tolist() == [[5, 3, 4], [10, -6, 8]] and record == {"total": 14}
    assert doubled.tolist() == [16] and sums.tolist() == [3, 8]
    with pytest.raises(CompileError, match=r"`v` of `norm` must be \[\]float32, but is float32"):
        jit(lambda xs: lib.norm(xs[0]), backend=backend)(XS)
    with pytest.raises(RunError, match=r"has the shape \(2,\), not \(3,\)"):
        jit(lambda xs: lib.inner(xs, xs[1:]), backend=backend)(XS)


def test_cells_and_jit_functions_call_each_other():
    interactive = pytest.importorskip("IPython.core.interactiveshell")
    shell = interactive.InteractiveShell.instance()
    try:
        shell.run_line_magic("load_ext", "arrkernel")
        names = shell.user_ns
        names.update(xs=XS, dot=dot, half=jit(lambda x: x / 2), kept=jit(lambda xs: xs[xs > 0]))
        cell = """let offsets = map half xs
def shifted (v: [3]f32) = map2 (+) (half v) offsets
let total = dot xs (half xs) + f32.sum (xs |> kept)"""
        shell.run_cell_magic("arr", "--backend cpu", cell)
        assert names["total"] == 13 + 7
        assert jit(lambda v: names["shifted"](v * 3), backend="cpu")(XS).tolist() == [6, -2, 8]
    finally:
        interactive.InteractiveShell.clear_instance()


def test_a_decorated_function_of_the_main_script_can_be_pickled():
    script = "import arrkernel, pickle\n@arrkernel.jit\ndef f(x): return 2 * x\n"
    script += "print(pickle.loads(pickle.dumps(f))(4))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "8\n"


HIGHER_ORDER = """
def twice 'a (f: a -> a) (x: a) = f (f x)
def each 'a 'b (f: a -> b) (xs: []a) = map f xs
def integral (f: f32 -> f32) (n: i64) = f32.sum (tabulate n (\\i -> f (f32.i64 i)))
def step [n] (f: [n]f32 -> f32 -> [n]f32) (y: [n]f32) = map2 (+) y (f y 2)
"""


def test_lambdas_are_passed_to_the_language_s_functions(builds):
    lib = arrkernel.compile(HIGHER_ORDER, backend="cpu")
    for n in (3, 4):
        assert lib.integral(lambda x: 1 if x < 2 else x, n) == 4 + 3 * (n - 3)
    assert builds == ["integral"]
    assert lib.twice(np.cumsum, XS).tolist() == [3, 5, 11]
    assert lib.each(lambda row: row[::-1] > 0, XS[None]).tolist() == [[True, False, True]]
    assert jit(lambda y: lib.step(lambda v, t: v * t, y + 1))(XS).tolist() == [12, 0, 15]
    with pytest.raises(RunError, match="cannot be given the shape"):
        lib.twice(lambda v: v[1:], XS)
    with pytest.raises(CompileError, match="cannot be checked"):
        lib.each(lambda row: row[row > 0], XS[None])
