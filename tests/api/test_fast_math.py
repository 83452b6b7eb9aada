"""Fast math is opt-in, reaches the code by every route, and never leaks into strict code."""

import io
import pickle
import platform
import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import arrkernel
from arrc.runtime import llvm_jit
from arrkernel import command
from arrkernel.notebook.flags import parse_flags, split_line
from arrkernel.notebook.session import Session

# 49 / 49 is 1, and 49 * (1 / 49) is not.
SOURCE = """#[noinline] def share (x: f64) = x / 49
entry main (xs: []f64) = map share xs"""
XS = np.full(3, 49.0)
PULL = """entry main (xs: []f32) = map (\\x ->
  f32.sum (map (\\y -> let r = (x - y) * (x - y) + 0.01 in y / (r * f32.sqrt r)) xs)) xs"""


def is_fast(results):
    np.testing.assert_allclose(results, 1, rtol=1e-15)
    return bool(results[0] != 1)


def shares(xs):
    return xs / 49


@pytest.mark.parametrize("backend", ["cpu", "cuda-emu"])
def test_caches_and_pickles_keep_the_two_apart(backend, monkeypatch):
    monkeypatch.delenv("ARR_VERIFY")  # It bypasses the disk cache.
    for fast in (False, True, False):
        program = arrkernel.compile(SOURCE, backend, fastmath=fast)
        assert is_fast(program.main(XS)) == fast
        assert is_fast(pickle.loads(pickle.dumps(program)).main(XS)) == fast
        assert is_fast(pickle.loads(pickle.dumps(program.main))(XS)) == fast


def test_jit_follows_the_outermost_function():
    fast = arrkernel.jit(shares, "cpu", fastmath=True)
    assert is_fast(fast(XS))
    assert is_fast(pickle.loads(pickle.dumps(fast))(XS))
    assert not is_fast(arrkernel.jit(lambda xs: fast(xs), "cpu")(XS))


def test_a_cell_decides_for_all_that_it_calls():
    names = {"xs": XS}
    session = Session(names)
    session.run(SOURCE, parse_flags("--fast-math", "cpu"))
    assert is_fast(names["main"](XS))
    for flags in ("", "--fast-math", ""):
        assert is_fast(session.run("main xs", parse_flags(flags, "cpu")).value) == bool(flags)
    assert split_line("--fast-math main xs") == ("--fast-math", "main xs")


def test_files_and_the_command(tmp_path, monkeypatch, capsys):
    file = tmp_path / "share.fut"
    file.write_text(f"-- ==\n-- input {{ [49.0] }} output {{ [1.0] }}\n\n{SOURCE}")
    assert is_fast(arrkernel.load(file, "cpu", fastmath=True).main(XS))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"[49.0]")))
    assert command.main(["run", "--backend", "cpu", "--fast-math", str(file)]) == 0
    assert "0.99999" in capsys.readouterr().out
    assert command.main(["test", "--backend", "cpu", "--fast-math", str(file)]) == 0


def test_numbas_sets_of_flags_are_refused():
    with pytest.raises(TypeError, match="`fastmath` must be True or False"):
        arrkernel.compile(SOURCE, "cpu", fastmath={"nnan"})


def test_what_stays_exact(compiled_backend):
    source = """entry main (xs: []f32) (ks: []i64) (hs: []f16) =
      (map f32.exp xs, map f32.sin xs, map (\\x -> f32.isnan (x * 0)) xs, map (\\k -> k / ks[7]) ks,
       map (/ 49) hs)
    entry pick (xs: []f32) = map (\\x -> xs[i64.f32 (x / 2)]) xs"""
    xs = np.float32([np.nan, np.inf, *np.linspace(-80, 80, 98)])
    arguments = xs, 7 * np.arange(100), np.arange(100, dtype=np.float16)
    strict, fast = (arrkernel.compile(source, compiled_backend, fastmath=f) for f in (False, True))
    for wanted, found in zip(strict.main(*arguments), fast.main(*arguments), strict=True):
        np.testing.assert_array_equal(found, wanted)
    with pytest.raises(arrkernel.RunError, match="out of bounds"):
        fast.pick(xs)


@pytest.mark.parametrize("fast", [False, True])
def test_reciprocal_square_roots(fast):
    main, xs = arrkernel.compile(PULL, "cpu", fastmath=fast).main, np.linspace(1, 2, 99)
    squares = (xs[:, None] - xs) ** 2 + 0.01
    np.testing.assert_allclose(main(np.float32(xs)), (xs / squares**1.5).sum(axis=1), rtol=1e-5)
    text = repr(main.show("llvm"))
    assert not re.search(r"\b(nnan|ninf|fast)\b", text)
    assert ("reassoc" in text) == fast
    if platform.machine() == "x86_64":
        machine = llvm.Target.from_default_triple().create_target_machine("skylake-avx512")
        assert ("vrsqrt" in machine.emit_assembly(llvm_jit.optimised(text))) == fast


@pytest.mark.parametrize("fast", [False, True])
def test_approximate_instructions_on_a_gpu(fast):
    pytest.importorskip("numba_cuda")
    source = (
        "entry main (xs: []f32) (ys: []f64) = (map (\\x -> 3 / f32.sqrt x) xs, map f64.sqrt ys)"
    )
    ptx = repr(arrkernel.compile(source, "cuda-emu", fastmath=fast).main.show("ptx"))
    assert ("sqrt.approx.f32" in ptx, "div.full.f32" in ptx) == (fast, fast)
    assert "sqrt.rn.f64" in ptx
