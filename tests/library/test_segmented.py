"""Segmented operations and sparse matrices agree with NumPy and SciPy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from arrkernel import RunError
from library.samples import INEXACT, REALS, SCALARS, assert_close, normal, vectors


@pytest.mark.types("i32", "f64", "u8")
def test_segments(build, t):
    body = "(segmented_scan (+) 0 ns xs, segmented_reduce (+) 0 ns xs, repeat ns (indices ns))"
    f = build(f"ns (xs: []{t})", body)
    for lengths in ([], [0], [0, 0, 3, 0, 1, 0], [1] * 7, [997, 2]):
        xs = normal(t, sum(lengths))
        rows = np.split(xs, np.cumsum(lengths, dtype=int))[:-1]
        scanned, totals, owners = f(lengths, xs)
        assert_close(
            scanned, np.concatenate([xs[:0], *(r.cumsum(dtype=r.dtype) for r in rows)]), t, 9
        )
        assert_close(totals, [row.sum(dtype=row.dtype) for row in rows], t, 9)
        assert_array_equal(owners, np.repeat(np.arange(len(lengths)), lengths))
    for lengths in ([2], [4, -1]):
        with pytest.raises(RunError, match="length"):
            f(lengths, normal(t, 3))


@pytest.mark.types(*SCALARS)
def test_groups_keep_their_order(build, t):
    f = build(
        f"(keys: []{t})", "group_by (\\a b -> if a < 0 then b else a) (-1) keys (indices keys)"
    )
    for keys in vectors(t, (0, 1, 97)):
        for pair in zip(f(keys), np.unique(keys, return_index=True)):
            assert_array_equal(*pair)


@pytest.mark.types(*INEXACT, *REALS[3:5])
def test_scipy_matrices(build, t):
    body = "sparse.((matvec a b[:, 0], matmul a b, vecmat y a, to_dense a))"
    f = build(f"[m][n] (a: sparse.csr [m] [n] [] {t}) (b: [n][]{t}) y", body)
    for m, n in ((0, 3), (3, 0), (1, 1), (31, 17)):
        dense, b, y = (
            normal(t, m, n) * (normal("f64", m, n, seed=1) > 0.5),
            normal(t, n, 3),
            normal(t, m),
        )
        for kind in (scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.coo_array):
            for pair in zip(f(kind(dense), b, y), (dense @ b[:, 0], dense @ b, y @ dense, dense)):
                assert_close(*pair, t)
    with pytest.raises((RunError, ValueError), match="size"):
        f(scipy.sparse.csr_array(dense), b[1:], y)
