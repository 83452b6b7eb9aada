"""`f.profile(...)`: exact counts for programs whose figures are known, times, and the table."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arrkernel
from arrc.codegen.gpu.emulator import counters
from arrkernel import ops

SOURCE = """
def strided (xs: []f32) (step: i64) =
  tabulate 4096 (\\i ->
    let x = xs[i * step] -- <b>$&
    in x + 1)

def countdown (counts: []i32) =
  map (\\count ->
    loop x = 1f32 for _i < count do x * 1.5 - 0.25) counts

def tally [n] (keys: [n]i64) = hist (+) 0i32 100_000 keys (replicate n 1)

def squares (sizes: []i64) =
  map (\\n -> let xs = filter (> 0) (iota n) in i64.sum (map2 (*) xs (reverse xs))) sizes

def twice (steps: i32) (xs: []f32) = loop xs for _step < steps do map (+ 1) (rotate 1 xs)

def increment (x: i32) = x + 1
"""
XS = np.arange(4096 * 8, dtype="f4")


@cache
def load(backend):
    return arrkernel.compile(SOURCE, backend=backend)


@pytest.mark.parametrize("step, ratio", [(1, 1), (2, 2), (8, 8)])
def test_a_stride_wastes_sectors_on_the_line_that_reads(step, ratio):
    profile = load("cuda-emu").strided.profile(XS, step)
    assert_array_equal(profile.result, XS[::step][:4096] + 1)
    lines = {line.number: line for line in profile.lines}
    assert (lines[4].bytes_asked, lines[4].bytes_needed) == (4096 * 4 * ratio, 4096 * 4)
    assert lines[3].bytes_asked == lines[3].bytes_needed == 4096 * 4
    assert lines[5].bytes_asked == 0 and lines[5].steps == 4096
    assert profile.sectors == 512 * (1 + ratio) and profile.lanes_at_work == 1


def test_lanes_that_read_one_element_ask_for_one_sector():
    line = load("cuda-emu").strided.profile(XS, 0).lines[1]
    assert (line.sectors, line.bytes_needed) == (4096 // 32, 4)


@pytest.mark.parametrize("seed", ["0", "1"])
def test_divergence_and_the_longest_thread(seed, monkeypatch):
    monkeypatch.setenv("ARR_EMU_SEED", seed)
    one_lane_in_four = np.tile(np.array([100, 0, 0, 0], "i4"), 1024)
    for counts, lanes in ((one_lane_in_four, 0.25), (np.sort(one_lane_in_four), 1)):
        loop = load("cuda-emu").countdown.profile(counts).lines[-1]
        assert (loop.number, loop.longest_thread, loop.imbalance) == (9, 200, 4)
        assert loop.lanes_at_work == lanes


def test_atomics():
    assert load("cuda-emu").tally.profile(np.arange(-10, 3000)).atomics == 3000


def test_a_call_that_is_repeated_for_its_arena_counts_once():
    first, second = (load("cuda-emu").squares.profile([3, 2000]) for _ in range(2))
    assert first == second and first.kernels[0].launches == 1


def test_launches_add_up_and_other_calls_have_no_probes(compiled_backend):
    twice = load(compiled_backend).twice
    profile = twice.profile(xs=XS, steps=3)
    assert_array_equal(profile.result, np.roll(XS, -3) + 3)
    assert sum(kernel.launches for kernel in profile.kernels) == twice.stats.kernels == 3
    assert (profile.seconds > 0) == (compiled_backend != "cuda-emu") == (profile.steps == 0)
    assert sum(line.seconds for line in profile.lines) == pytest.approx(profile.seconds)
    assert "clock_gettime" not in twice.show("llvm") and "arr_count" not in twice.show("llvm")


def test_the_library_s_work_is_charged_to_each_line_that_calls_it(compiled_backend):
    source = """import "/stdlib"
    def main (xs: []f32) =
      let up = sort xs
      let waves = map f32.sin up
      in sort waves"""
    profile = arrkernel.compile(source, compiled_backend).main.profile(XS[:600])
    numbers = [kernel.lines[0].number for kernel in profile.kernels]
    assert numbers == sorted(numbers) and set(numbers) == {3, 4, 5}
    if compiled_backend == "cpu":
        assert [k.description for k in profile.kernels] == ["numpy.sort", "map", "numpy.sort"]
        assert all(kernel.seconds > 0 for kernel in profile.kernels)


def test_a_jit_function_has_its_python_lines():
    @arrkernel.jit(backend="cuda-emu")
    def doubled(xs):
        return ops.map(lambda x: 2 * x, xs)

    profile = doubled.profile(XS)
    assert profile.bytes_asked == 2 * XS.nbytes
    assert profile.lines[-1].text == "return ops.map(lambda x: 2 * x, xs)"


def test_the_table_marks_waste_and_keeps_source_as_text():
    profile = load("cuda-emu").strided.profile(XS, 8)
    row = next(line for line in repr(profile).splitlines() if "xs[i * step]" in line)
    assert row.split("<b>$&")[1].split()[:6] == ["131.1", "kB", "16.4", "kB", "8.0×!", "100%"]
    assert "2 multiprocessors" in " ".join(repr(profile).split())
    assert "&lt;b&gt;$&amp;" in profile._repr_html_() and "<b>" not in profile._repr_html_()
    assert "no kernel" in repr(load("cpu").increment.profile(1))


def test_a_thread_that_outgrows_the_tables_is_owned_up_to():
    profile = load("cuda-emu").countdown.profile([counters.WARP_ENTRIES])
    assert not profile.is_exact and "too large to count exactly" in " ".join(repr(profile).split())
    assert profile.lines[-1].longest_thread == pytest.approx(2 * counters.WARP_ENTRIES, rel=1e-4)


def test_errors_are_those_of_a_call():
    with pytest.raises(arrkernel.RunError, match="out of bounds"):
        load("cuda-emu").strided.profile(XS, 9)
    assert load("cuda-emu").strided.profile(XS, 1).kernels[0].launches == 1
    with pytest.raises(TypeError, match="missing a required argument"):
        load("cpu").strided.profile(XS)
    with pytest.raises(arrkernel.Error, match="no kernels to profile"):
        load("interp").strided.profile(XS, 1)
