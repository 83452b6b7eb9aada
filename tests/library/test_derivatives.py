"""Both modes of differentiation go through the library, and agree with finite differences."""

import numpy as np
import pytest

import arrkernel

# Each is a function of the matrix `a`, its rows `u`, `v`, `w`, and the positive definite `s`.
CASES = {
    "sort": "sort (flatten a)",
    "selection": "[median (flatten a), quantile u 0.3] ++ (top_k 2 v).0 ++ unique w",
    "statistics": "[mean u, std v, interp [-9, 0, 9] w u[0]] ++ flatten (corrcoef a)",
    "fft": "map imag (fft u) ++ irfft 4 (rfft (u ++ [v[0]])) ++ fftconvolve v w",
    "inverse fft": "map imag (ifft (map2 complex.make u v) ++ flatten (fft2 a))",
    "complex": "let z = complex.make u[0] u[1] in map real [z / (z + 1), complex.sqrt z]",
    "complex solve": "map imag (solve (map2 (map2 complex.make) a s) (map2 complex.make u v))",
    "solve": "solve a u ++ flatten (inv a)",
    "determinant": "[det a, (slogdet a).1, norm u, norm_p 3 v] ++ flatten (lu a).2",
    "cholesky": "solve_lower (cholesky (map2 (map2 (+)) s (map (map (/ 99)) a))) u",
    "least squares": "lstsq a[:, :2] w ++ flatten (qr a).0",
    "eigenvalues": "(eigh s).0 ++ flatten (eigh s).1",
    "segments": "segmented_scan (*) 1 [2, 1] u ++ (group_by (+) 0 [1, 0, 1] v).1",
    "sparse": "sparse.matvec (sparse.from_coo 2 3 [0, 1, 1] [2, 0, 1] u) v",
}
POINT = np.random.default_rng(0).standard_normal((3, 3))


def program(body, backend="interp"):
    text = f"""import "/stdlib"
        def f (a: [3][3]f64) =
          let (u, v, w, s) = (a[0], a[1], a[2], matmul a (transpose a))
          let ys = {body}
          in f64.sum (map2 (\\y i -> y * f64.cos (f64.i64 i)) ys (indices ys))
        def reverse_mode a = vjp f a 1
        def forward_mode a da = jvp f a da"""
    return arrkernel.compile(text, backend)


def check(functions, point):
    step = np.random.default_rng(1).standard_normal((3, 3))
    expected = (functions.f(point + 1e-6 * step) - functions.f(point - 1e-6 * step)) / 2e-6
    assert np.sum(functions.reverse_mode(point) * step) == pytest.approx(expected, rel=1e-5)
    assert functions.forward_mode(point, step) == pytest.approx(expected, rel=1e-5)


USUAL = ("sort", "complex solve", "cholesky", "determinant")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.costly] * (name not in USUAL)) for name in CASES]
)
def test_at_a_random_point(name):
    check(program(CASES[name]), POINT)


@pytest.mark.costly
@pytest.mark.parametrize("name", CASES)
def test_compiled(name, compiled_backend):
    check(program(CASES[name], compiled_backend), POINT)


@pytest.mark.parametrize("body", ["lstsq a w", "flatten (eigh a).1"])
@pytest.mark.costly
def test_where_the_algorithm_has_nothing_to_do(body):
    check(program(body), np.diag([1.0, 2, 4]))


def test_where_a_formula_has_a_seam():
    root = "real (complex.sqrt (complex.make u[0] 4))"
    check(program(f"[{root}, quantile [1, 2, 3] (0.5 + u[1])]"), np.zeros((3, 3)))


@pytest.mark.parametrize("n", [2, 3, 5])
def test_the_gradient_of_a_singular_determinant_is_its_cofactors(n):
    text = 'import "/stdlib"\ndef main [n] (a: [n][n]f64) = vjp det a 1'
    a = np.random.default_rng(n).standard_normal((n, n))
    a[:, 0] = 0
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for j in range(n)] for i in range(n)]
    expected = np.linalg.det(minors) * (-1) ** np.indices((n, n)).sum(0)
    np.testing.assert_allclose(arrkernel.compile(text, "interp").main(a), expected, atol=1e-12)


def test_only_the_vectors_of_a_repeated_eigenvalue_have_no_derivative():
    point = np.diag([1.0, 1, 4])
    check(program("(eigh a).1[:, 2] ++ (eigh a).0[2:]"), point)
    repeated = program("(eigh a).1[:, 0]")
    assert np.isnan(repeated.forward_mode(point, POINT))
    assert np.isnan(repeated.reverse_mode(point)).any()


@pytest.mark.parametrize("f", ["det a", "(eigvalsh a)[0]", "(eigh a).1[0, 0]"])
@pytest.mark.costly
def test_reverse_mode_stores_a_few_matrices(f):
    text = f'import "/stdlib"\ndef main [n] (a: [n][n]f64) = vjp (\\a -> {f}) a 1'
    main, a = arrkernel.compile(text, "cpu").main, np.random.default_rng(0).normal(size=(99, 99))
    assert np.isfinite(main(a)).all() and main.stats.peak_bytes < 20 * a.nbytes


@pytest.mark.costly
def test_a_second_reverse_mode_agrees_with_numpy_on_the_signs_of_eigenvectors():
    text = """import "/stdlib"
        def g [n] (a: [n][n]f64) = vjp (\\a -> (eigh a).1[0, 0]) a 1
        def h a v = vjp g a v"""
    found = [arrkernel.compile(text, each).h(POINT, POINT) for each in ("cpu", "interp")]
    np.testing.assert_allclose(*found, atol=1e-9)


def test_a_power_of_complex_zero_has_its_slope():
    source = """import "/stdlib"
        def slope (w: f64) =
          jvp (\\x -> real (complex.pow (complex.make x 0) (complex.make w 0))) 0f64 1"""
    slope = arrkernel.compile(source, "interp").slope
    assert (slope(1.0), slope(2.0)) == (1, 0)
