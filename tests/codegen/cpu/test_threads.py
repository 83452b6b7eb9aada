"""Large arrays on several threads: results, failures, interrupts, `fork` and the thread count."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arrkernel

SOURCE = """
entry total (xs: []f32) = f32.sum xs
entry total_of_copies (n: i64) (x: f32) = f32.sum (replicate n x)
entry running (xs: []f32) = scan (+) 0 xs
entry positive (xs: []i32) = filter (> 0) xs
entry counts [n] (k: i64) (is: [n]i64) = hist (+) 0 k is (replicate n 1i32)
entry by_rows (rows: [][]i32) = (map i32.sum rows, map (scan (+) 0) rows)
entry by_columns (rows: [][]i32) = map i32.sum (transpose rows)
entry product [n] [k] [m] (a: [n][k]i32) (b: [k][m]i32) =
  map (\\row -> map (\\column -> i32.sum (map2 (*) row column)) (transpose b)) a
entry picked (xs: []i32) (is: []i64) = scan (+) 0 (map (\\i -> xs[i]) is)
entry shifted [n] (xs: [n]i32) (by: i64) = tabulate n (\\i -> xs[i + by])
entry stuck_or_wrong (xs: []i64) =
  map (\\x -> let y = 1 / x in loop y while y != 0 do y * 3 % 7) xs
entry endless (n: i64) = i64.sum (tabulate n (\\i -> i * i))
entry far_end (n: i64) = let xs = tabulate n u8.i64 in (opaque xs)[n - 1]
"""
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def program():
    return arrkernel.compile(SOURCE, backend="cpu")


def integers(*shape):
    return RNG.integers(-9, 10, shape, np.int32)


def test_a_long_sum_keeps_its_precision(program):
    x = np.float32(1 / 255)
    assert program.total_of_copies(10**8, x) == pytest.approx(10**8 * float(x), rel=1e-5)


def test_floats_do_not_depend_on_the_threads(program, threads):
    xs = RNG.standard_normal(10**6, np.float32)
    results = []
    for count in (1, 2, 5, 5):
        threads(count)
        results.append((program.total(xs).tobytes(), program.running(xs).tobytes()))
    assert len(set(results)) == 1
    np.testing.assert_allclose(program.running(xs), np.cumsum(xs, dtype="f8"), atol=0.02)


def test_a_filter_keeps_its_order(program, threads):
    xs = integers(10**6 + 3)
    np.testing.assert_array_equal(program.positive(xs), xs[xs > 0])


@pytest.mark.parametrize("bins", [0, 1, 256, 10**5, 10**7])
def test_histograms_of_any_size(program, threads, bins):
    indices = RNG.integers(-1, bins + 1, 10**6)
    inside = indices[(indices >= 0) & (indices < bins)]
    np.testing.assert_array_equal(
        program.counts(bins, indices), np.bincount(inside, minlength=bins)
    )


@pytest.mark.parametrize(
    "shape", [(1, 300_001), (3, 100_003), (100_003, 3), (70, 9001), (9001, 70)]
)
def test_segments_long_or_many(program, threads, shape):
    rows = integers(*shape)
    np.testing.assert_equal(program.by_rows(rows), (rows.sum(1), rows.cumsum(1)))
    np.testing.assert_equal(program.by_columns(rows), rows.sum(0))


@pytest.mark.parametrize("n, k, m", [(401, 53, 67), (7, 20_001, 5), (1, 1500, 300), (500, 40, 1)])
def test_products_of_any_shape(program, threads, n, k, m):
    a, b = integers(n, k), integers(k, m)
    np.testing.assert_array_equal(program.product(a, b), a @ b)


@pytest.mark.parametrize("where", [0, 500_001, 10**6 - 1])
def test_a_failure_in_any_chunk_is_reported(program, threads, where):
    indices = np.zeros(10**6, np.int64)
    indices[where] = 77
    with pytest.raises(arrkernel.RunError, match=r"index \[77\] is out of bounds"):
        program.picked([1, 2], indices)
    assert program.picked([1, 2], np.ones(10**6, np.int64))[-1] == 2 * 10**6


@pytest.mark.parametrize("by, index", [(1, 1000), (-1, -1), (2**63 - 1, 2**63 - 1)])
def test_a_stencil_is_checked_at_its_ends(program, by, index):
    with pytest.raises(arrkernel.RunError, match=rf"index \[{index}\]"):
        program.shifted(integers(1000), by)


def test_a_failure_stops_the_other_threads(program, threads):
    threads(2)
    xs = np.ones(10**5, np.int64)
    xs[len(xs) // 4 :] = 0
    with pytest.raises(arrkernel.RunError, match="division by zero"):
        program.stuck_or_wrong(xs)


def test_an_interrupt_stops_all_threads(program, threads):
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        program.endless(2**60)
    assert program.endless(4) == 14


def test_callers_share_the_thread_pool(program, threads):
    inputs = [integers(200_000 + k) for k in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for xs, kept in zip(inputs, pool.map(program.positive, inputs)):
            np.testing.assert_array_equal(kept, xs[xs > 0])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_a_thread_pool_of_its_own(program, threads):
    xs = integers(10**6)
    expected = program.positive(xs)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.array_equal(program.positive(xs), expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_more_than_two_billion_elements(program):
    assert program.far_end(2**31 + 40) == 39


def test_the_thread_count_is_checked(threads):
    assert (threads(5), threads(2)) == (3, 5)
    with pytest.raises(ValueError, match="from 1 to"):
        threads(0)
    with pytest.raises(TypeError):
        threads(2.5)


@pytest.mark.parametrize("text, said", [(" 7 ", "7"), ("all", "ARR_THREADS must be a number")])
def test_the_environment_sets_the_first_count(text, said):
    script = "from arrc.runtime.threads import set_threads; print(set_threads(1))"
    environment = os.environ | {"ARR_THREADS": text, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert said in done.stdout + done.stderr
