"""Which updates of accumulators become maps and reductions, and that the rest lose nothing."""

from pathlib import Path

import numpy as np
import pytest

import arrkernel
from arrc.check import check_file
from arrc.diagnostics import Source
from arrc.ir import nodes as ir
from arrc.ir.traverse import walk
from arrc.passes.pipeline import optimise
from arrc.stage import stage_function


def gradient_source(body):
    return f"""def dot [n] (a: [n]f64) (b: [n]f64) = f64.sum (map2 (*) a b)
        entry main [n][m] (xs: [n]f64) (ys: [m]f64) (xss: [n][m]f64) (ks: [n]i64) =
          vjp (\\(xs, ys, xss) -> f64.sum (tabulate n (\\i -> f64.sin ({body})))) (xs, ys, xss) 1"""


def conflicts(body):
    """How many atomic updates and histograms the gradient has on a GPU."""
    entry = check_file(Source("f.fut", gradient_source(body)), Path()).entries["main"]
    ops = [s.op for s in walk(optimise(stage_function(entry).function, True, (), "fuse").body)]
    outputs = (output for op in ops if isinstance(op, ir.Parallel) for output in op.outputs)
    atomics = sum(isinstance(op, ir.Update) and op.combine is not None for op in ops)
    return atomics, sum(isinstance(output, ir.Hist) for output in outputs)


@pytest.mark.parametrize(
    "body",
    [
        "xs[i] * ys[0]",
        "dot ys xss[i]",
        "f64.maximum (map (\\row -> f64.tanh (dot row xss[i])) xss)",
        "f64.sum (map (\\x -> 1 / (1 + (x - xs[i]) ** 2)) xs)",
        "xs[(i + 1) % n] * xs[i64.max 0 (i - 1)] * (reverse xs)[i]",
        "if i > 0 then dot ys xss[i - 1] else 0",
        "xss[i, ks[i]]",
        "loop s = xs[i] for j < m do s * ys[0] + xss[i, j]",
    ],
)
def test_a_dense_gradient_has_no_atomics(body):
    assert conflicts(body) == (0, 0)


def test_a_gather_becomes_a_histogram_and_a_gather_of_rows_atomics():
    assert conflicts("xs[ks[i]]") == (0, 1)
    assert conflicts("dot ys xss[ks[i]]") == (1, 0)


@pytest.mark.parametrize("count", [0, 5, 3000])
def test_conflicting_updates_are_all_made(compiled_backend, count):
    """The largest count has enough updates for several chunks on a CPU."""
    source = """entry main [n] (table: [][]f64) (ks: [n]i64) (c: f64) =
        vjp (\\(t, c) -> f64.sum (map (\\k -> c * f64.sum (map (** 2) t[k])) ks)) (table, c) 1"""
    table, ks = np.arange(24.0).reshape(3, 8), np.arange(count) % 3
    by_table, by_c = arrkernel.compile(source, backend=compiled_backend).main(table, ks, 0.5)
    assert np.array_equal(by_table, table * np.bincount(ks, minlength=3)[:, None])
    assert by_c == (table[ks] ** 2).sum()


def test_a_row_that_wraps_around_is_added_in_place():
    source = """entry main [m] (ys: [m]f64) =
        vjp (\\ys -> f64.sum (flatten (tabulate_2d 3 m (\\i j -> ys[(i + j) % m])))) ys 1"""
    assert arrkernel.compile(source, backend="cpu").main(np.ones(4)).tolist() == [3] * 4


STREAMS = """
type~ acc 't = intrinsics.acc t
def each [k] 't (value: i64 -> t) (a: *acc ([k]t)) (i: i64) : acc ([k]t) =
  loop a for j < i do intrinsics.acc_write a (j - 1) (value j)
entry main (n: i64) =
  ( intrinsics.hist_stream (replicate 4 0) (+) 0 (each id) (iota n)
  , intrinsics.hist_stream (replicate 4 1) (\\a b -> a + b + a * b) 0 (each (const 1i64)) (iota n)
  , intrinsics.scatter_stream (replicate 6 [9, 9]) (each (\\j -> [j, -j])) (iota n)
  , map (\\k -> intrinsics.hist_stream [0, 0] i64.max 0 (each (+ k)) (iota n)) (iota 2) )
"""


def test_streams_make_any_number_of_writes(backend):
    sums, general, rows, nested = arrkernel.compile(STREAMS, backend=backend).main(6)
    assert sums.tolist() == [4, 6, 6, 4] and general.tolist() == [31, 15, 7, 3]
    assert rows.tolist() == [[1, -1], [2, -2], [3, -3], [4, -4], [9, 9], [9, 9]]
    assert nested.tolist() == [[1, 2], [2, 3]]


def test_flat_slices(backend):
    main = arrkernel.compile(
        """entry main (xs: *[]i64) (offset: i64) =
             let part = map (map (* 10)) (intrinsics.flat_index_2d xs offset 2 (-3) 2 1)
             in intrinsics.flat_update_2d xs 0 1 2 part""",
        backend=backend,
    ).main
    assert main(np.arange(6), 4).tolist() == [40, 10, 50, 20, 4, 5]
    for offset in (2, 5):
        with pytest.raises(arrkernel.RunError, match="out of bounds"):
            main(np.arange(6), offset)
