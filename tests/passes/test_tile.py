"""The CPU's `tile` pass: where each rewrite fires, and where it must not."""

import numpy as np
import pytest

import arrkernel
from arrc.codegen.cpu import target
from arrc.ir import nodes as ir
from arrc.ir.printer import show
from arrc.ir.traverse import walk
from passes.compiled import optimised

HEAD = """def dot a b = i32.sum (map2 (*) a b)
def main [n] [k] [m] (a: [n][k]i32) (b: [m][k]i32) = """
A = np.arange(30 * 3, dtype="i4").reshape(30, 3) % 11
B = np.arange(53 * 3, dtype="i4").reshape(53, 3) % 7
PRODUCT = "map (\\x -> map (dot x) b) a"
LAYERS = "map (\\x -> let h = map (dot x) b in map (dot h) (transpose b)) a"
RECURRENCE = "map (\\x -> loop r = copy x for i < k - 1 do r with [i + 1] = r[i + 1] - r[i]) a"


@pytest.fixture(autouse=True)
def processor(monkeypatch):
    monkeypatch.setattr(target, "_this_processor", lambda: target.AVX2)


def parallels(expression, disable=()):
    function = optimised(HEAD + expression, A, B, disable=disable)
    return [s.op for s in walk(function.body) if isinstance(s.op, ir.Parallel)]


def most_sums(ops):
    return max(sum(isinstance(output, ir.Reduce) for output in op.outputs) for op in ops)


def test_a_product_is_tiled_and_a_map_only_vectorised():
    assert any(op.tile for op in parallels(PRODUCT))
    assert not any(op.tile for op in parallels(PRODUCT, disable=["tile"]))
    (op,) = parallels("map (map (+ 1)) a")
    assert op.simd and not op.tile
    assert "tile (start" in show(optimised(HEAD + PRODUCT, A, B, after="tile"))


def test_products_inside_a_map_are_jammed():
    assert most_sums(parallels(LAYERS)) == 6
    assert most_sums(parallels(LAYERS, disable=["tile"])) == 1


def test_sums_of_different_lengths_are_not_jammed():
    triangle = "map (\\x -> i32.maximum (tabulate m (\\j -> dot x[:j % k] b[j, :j % k]))) a"
    assert most_sums(parallels(triangle)) == 1


def test_a_row_that_a_loop_updates_is_private():
    def allocations(ops):
        return sum(isinstance(s.op, ir.Alloc) for op in ops if op.simd for s in op.body.statements)

    assert allocations(parallels(RECURRENCE)) == 1
    assert allocations(parallels(RECURRENCE, disable=["tile"])) == 0


def test_a_window_within_an_array_needs_no_bounds_check():
    window = "tabulate (n - m + 1) (\\i -> i32.sum (tabulate m (\\j -> a[i + j, 0] * b[j, 0])))"
    reads = show(optimised(HEAD + window, B, A, after="kernels"))
    assert "%" in reads and not any("?," in line for line in reads.splitlines())
    assert "?," in show(optimised(HEAD + window.replace("i + j", "i + j * i / 99"), B, A[:2]))


def test_what_a_point_has_written_is_not_packed_before_it():
    source = """def main [n] (xs: [n]f64) = unzip (map (\\x ->
        let m = [[f64.cos x, x, 0], [f64.sin x, 1, x], [x, x, x]]
        in (m, map (\\r -> map (\\c -> f64.sum (map2 (*) r c)) m) m)) xs)"""
    matrices, products = arrkernel.compile(source, "cpu").main(np.arange(20.0))
    np.testing.assert_allclose(products, matrices @ matrices.transpose(0, 2, 1))
