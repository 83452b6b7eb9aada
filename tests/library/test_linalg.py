"""Linear algebra agrees with NumPy and SciPy, and gives NaN where there is no answer."""

import numpy as np
import pytest
import scipy.linalg

from library.samples import INEXACT, INTEGERS, assert_close, normal

ORDERS = (0, 1, 2, 7, 37)


def singular(t):
    yield np.zeros((3, 3))
    yield np.arange(1, 10).reshape(3, 3)
    yield np.arange(16).reshape(4, 4) / 10
    yield [[1, np.nan], [2, 3]]
    for n in (2, 3, 6, 40):
        for seed in range(5):
            yield normal(t, n, n - 1, seed=seed) @ normal(t, n - 1, n, seed=seed)


@pytest.mark.types(*INEXACT, *INTEGERS[:2])
def test_products_and_norms(build, t):
    body = "(matmul a b, matvec a b[:, 0], norm (flatten a), norm_p 1 (flatten a))"
    f = build(f"[n] (a: [][n]{t}) (b: [n][]{t})", body)
    for m, n, p in ((0, 2, 1), (2, 0, 3), (7, 13, 5)):
        a, b = normal(t, m, n), normal(t, n, p)
        for pair in zip(f(a, b), (a @ b, a @ b[:, 0], np.linalg.norm(a), np.abs(a).sum())):
            assert_close(*pair, t)
    if t == "f64":
        for size in (1e-200, 1e200):
            assert f(np.array([[3, 4]]) * size, np.ones((2, 1)))[2] == pytest.approx(
                5 * size, abs=0
            )


@pytest.mark.types(*INEXACT)
def test_lu_and_determinant(build, t):
    f = build(f"[n] (a: [n][n]{t})", "(lu a, det a)")
    for n in (*ORDERS[:-1], 17):
        a = normal(t, n, n)
        (order, lower, upper), det = f(a)
        assert_close(lower @ upper, a[order], t, 4)
        assert_close(det, np.linalg.det(a), t, 100)
        if n:
            assert_close(upper, scipy.linalg.lu(a)[2], t, 100)
    assert f(np.ones((3, 3)))[1] == 0


@pytest.mark.types(*INEXACT)
def test_inverse(build, t):
    f = build(f"[n] (a: [n][n]{t})", "inv a")
    for n in ORDERS:
        assert_close(f(normal(t, n, n)), np.linalg.inv(normal(t, n, n)), t, 1000)
    assert all(np.isnan(f(a)).all() for a in singular(t))
    scales = np.array([1e-15, 1, 1e15])
    a = normal(t, 3, 3)
    assert_close(f(a * scales) * scales[:, None], np.linalg.inv(a), t, 1000)
    assert_close(f(np.diag(scales)) * scales, np.eye(3), t)


@pytest.mark.types(*INEXACT)
@pytest.mark.emulated
def test_solve_inside_a_map(build, t):
    f = build(f"[k][n] (a: [k][n][n]{t}) b", "map2 solve a b")
    for n in ORDERS[:-1]:
        a, b = normal(t, 11, n, n), normal(t, 11, n)
        assert_close(f(a, b), np.linalg.solve(a, b[..., None])[..., 0], t, 1000)
    for a in singular(t):
        bad, good = f([a, np.eye(len(a))], np.ones((2, len(a))))
        assert np.isnan(bad).all() and (good == 1).all()


@pytest.mark.types("f64", "f32")
def test_cholesky_and_triangular_systems(build, t):
    body = "let l = cholesky a in (l, solve_upper (transpose l) (solve_lower l b), slogdet a)"
    f = build(f"[n] (a: [n][n]{t}) b", body)
    for n in ORDERS:
        a, b = normal(t, n, 3 * n) @ normal(t, n, 3 * n).T, normal(t, n)
        lower, x, logarithm = f(a, b)
        assert_close(lower, np.linalg.cholesky(a), t, 4)
        assert_close(x, np.linalg.solve(a, b), t, 100)
        assert_close(logarithm, np.linalg.slogdet(a), t, 4)
    for a in ([[1, 2], [2, 1]], [[1, 1], [1, 1]], [[1, 0], [np.nan, 1]]):
        assert np.isnan(f(a, [1, 1])[0]).all()


@pytest.mark.types("f64", "f32")
def test_qr(build, t):
    f = build(f"(a: [][]{t})", "qr a")
    shapes = (0, 0), (0, 2), (3, 0), (1, 1), (7, 3), (3, 7), (13, 13)
    for a in (*(normal(t, *shape) for shape in shapes), np.eye(3), np.zeros((3, 2))):
        for pair in zip(f(a), np.linalg.qr(a)):
            assert_close(*pair, t, 20)


@pytest.mark.types("f64", "f32")
def test_least_squares(build, t):
    f = build(f"[m] (a: [m][]{t}) b", "lstsq a b")
    for m, n in ((0, 0), (2, 0), (1, 1), (31, 3), (3, 7), (7, 7)):
        a, b = normal(t, m, n), normal(t, m)
        assert_close(f(a, b), np.linalg.lstsq(a, b)[0], t, 100)
    assert np.isnan(f(normal(t, 9, 2) @ normal(t, 2, 3), normal(t, 9))).all()


@pytest.mark.types("f64", "f32")
def test_symmetric_eigenvalues(build, t):
    f = build(f"[n] (a: [n][n]{t})", "eigh a")
    for a in (
        *(normal(t, n, n) for n in (0, 1, 2, 7, 16)),
        np.eye(3),
        np.ones((5, 5)),
        np.zeros((2, 2)),
    ):
        values, vectors = f(a)
        assert_close(values, np.linalg.eigvalsh(a), t, 4)
        assert_close(vectors.T @ vectors, np.eye(len(a)), t, 4)
        assert_close(vectors * values @ vectors.T, np.tril(a) + np.tril(a, -1).T, t, 8)
        assert all(v[np.abs(v).argmax()] > 0 for v in vectors.T)
    assert all(np.isnan(part).all() for part in f([[1, 0], [np.nan, 1]]))
