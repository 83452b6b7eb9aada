"""`arrkernel.compile` and `arrkernel.load`, and the functions that they give."""

import contextlib
import gc
import inspect
import pickle
import pydoc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arrkernel

SOURCE = """
-- | The dot product.
entry dot [n] (xs: [n]f64) (ys: [n]f64) = f64.sum (map2 (*) xs ys)
def at (xs: []i32) (i: i64) = xs[i]
def flipped 't (xs: []t) = reverse xs
def apply (f: i32 -> i32) (x: i32) = f x
def answer = 42i32
def scale' (lambda: f64) (x: f64) = lambda * x
"""


@pytest.fixture(scope="module")
def program():
    return arrkernel.compile(SOURCE, backend="cpu")


def test_functions_are_attributes_and_items(program):
    assert program.dot([1, 2], [3, 4]) == program["dot"]([1, 2], [3, 4]) == 11
    assert program.answer() == 42
    assert program["scale'"](2, 3) == 6
    assert "dot" in program and "dot" in dir(program)
    with pytest.raises(AttributeError, match="dot"):
        _ = program.dots
    with pytest.raises(KeyError):
        program["dots"]


def test_entry_points_compile_at_once_and_the_rest_when_called(builds):
    program = arrkernel.compile("entry first (x: i8) = x + 11\ndef second 't (x: t) = (x, x, x)")
    assert builds == ["first"]
    for value in (1.0, 2.0, np.int8(1)):
        assert program.second(value) == (value,) * 3
    assert builds == ["first", "second", "second"]


def test_a_higher_order_function_takes_a_python_function(program):
    assert program.apply(abs, -1) == 1
    with pytest.raises(TypeError, match="function"):
        program.apply(2, 1)


def test_signature_docstring_and_keywords(program):
    assert list(inspect.signature(program.dot).parameters) == ["xs", "ys"]
    assert "The dot product." in program.dot.__doc__
    assert "[n]f64" in pydoc.render_doc(program.dot)
    assert program.at(i=1, xs=[5, 6]) == 6
    with pytest.raises(TypeError, match=r"at\(xs, i\): missing.*'i'"):
        program.at([1])


def test_errors_are_located(program):
    with pytest.raises(arrkernel.CompileError, match=r":2:15: .*\n2 \| def f x = 1 \+ y\n"):
        arrkernel.compile("\ndef f x = 1 + y")
    with pytest.raises(arrkernel.RunError, match=r":4:\d+: index \[3\] .* shape \[2\]"):
        program.at([5, 6], 3)
    with pytest.raises(ValueError, match="shape"):
        program.dot([1], [1, 2])
    assert issubclass(arrkernel.CompileError, arrkernel.Error)
    assert issubclass(arrkernel.RunError, arrkernel.Error)


@pytest.mark.parametrize("options", [{"backend": "opencl"}, {"disable": ["fusion"]}])
def test_unknown_options(options):
    with pytest.raises(ValueError, match=r"cpu|fuse"):
        arrkernel.compile("def main = 1", **options)


def test_stats_describe_the_last_call():
    main = arrkernel.compile("def main (n: i64) = map (* 2) (iota n)", "cpu").main
    main(100_000)
    assert (main.stats.kernels, main.stats["allocations"]) == (1, 1)
    assert main.stats.peak_bytes >= 800_000
    main(10)
    assert main.stats.peak_bytes < 1000


@pytest.mark.parametrize("length", [0, 5, 4096, 4097, 100_000])
def test_calls_leave_no_memory_behind(length):
    source = (
        "def main [n] (k: f32) (xs: [n]f32) (ys: [n][2]f32) = (map (* k) xs, ys, 1 / i32.f32 k)"
    )
    main = arrkernel.compile(source, "cpu").main
    xs, ys = np.ones(length, "f4"), np.ones((length, 2), "f4")

    def usage_after(calls):
        for _ in range(calls):
            assert main(2, xs, ys)[0].sum() == 2 * length
            for wrong in [(0, xs, ys), (1, np.ones(1, "f4"), ys), (1, xs, ys[:, :1])]:
                with contextlib.suppress(arrkernel.RunError):
                    pytest.fail(f"got {main(*wrong)}")
        gc.collect()
        return np.array([sys.getallocatedblocks(), *map(sys.getrefcount, (xs, xs.dtype, None))])

    before, after = usage_after(100), usage_after(300)
    assert (abs(after - before) < 100).all()


def test_views(program):
    for view in ("ir", "migration", "memory"):
        assert "dot" in str(program.dot.show(view))
        assert "digraph" in program.dot.show(view).dot
    assert "define" in str(program.dot.show("llvm"))
    with pytest.raises(ValueError, match="migration"):
        program.dot.show("graph")


def test_threads_share_a_function():
    flipped = arrkernel.compile(SOURCE, "cpu").flipped
    arrays = [np.arange(n, dtype="f4" if n % 2 else "i8") for n in range(100_000, 100_016)]
    with ThreadPoolExecutor(8) as pool:
        for array, result in zip(arrays, pool.map(flipped, arrays)):
            np.testing.assert_array_equal(result, array[::-1], strict=True)


def test_a_call_releases_the_gil():
    """The function spins until Python, in another thread, changes its argument."""
    source = """def main (flag: []i64) =
                  loop seen = 0 for _i < 100_000 do
                    if seen > 0 then seen else i64.maximum (map (+ seen) flag)"""
    main, flag = arrkernel.compile(source, "cpu").main, np.zeros(1 << 20, "i8")
    threading.Timer(0.1, flag.fill, [1]).start()
    assert main(flag) == 1


def in_new_process(code, data=b""):
    done = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def test_pickled_functions_need_none_of_their_files(tmp_path):
    (tmp_path / "lib.fut").write_text("def twice 't (x: t) = [x, x]")
    (tmp_path / "main.fut").write_text('import "lib"\ndef f (x: i32) = twice x\ndef g x = twice x')
    program = arrkernel.load(tmp_path / "main.fut", "cpu")
    pickled = pickle.dumps((program, program.f, program.g))
    for path in tmp_path.glob("*.fut"):
        path.unlink()
    code = "import pickle, sys; p, f, g = pickle.load(sys.stdin.buffer); print(p.f(1), f(2), g(.5))"
    assert in_new_process(code, pickled) == "[1 1] [2 2] [0.5 0.5]"


def test_a_file_as_windows_saves_it(tmp_path):
    text = "\n-- größe\ndef main (x: i32) =\n\tx + 1 -- ende"
    (tmp_path / "a.fut").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert arrkernel.load(tmp_path / "a.fut", "interp").main(1) == 2


def test_importing_and_compiling_load_nothing_heavy():
    code = """import sys, arrkernel
arrkernel.compile("def main (x: i32) = x", "cpu").main(1)
print([name for name in ("IPython", "graphviz", "numba.cuda") if name in sys.modules])"""
    assert in_new_process(code) == "[]"


def test_the_magic_loads_without_the_passes():
    code = """import sys, arrkernel.notebook.magic
print([name for name in sys.modules if name.startswith("arrc.passes.")])"""
    assert in_new_process(code) == "['arrc.passes.names']"
