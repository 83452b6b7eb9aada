"""`grad`, `vmap` and their kin, against closed forms and differences of the NumPy function."""

import pickle

import numpy as np
import pytest
from scipy import sparse, special

import arrkernel
from arrkernel import (
    CompileError,
    checkpoint,
    grad,
    hessian,
    jacfwd,
    jacobian,
    jit,
    jvp,
    value_and_grad,
    vjp,
    vmap,
)

RANDOM = np.random.default_rng(0)
X, M = RANDOM.uniform(0.2, 1, 4), RANDOM.normal(size=(3, 4))


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """The transformations happen before any back end, and these cases are many."""
    monkeypatch.setenv("ARR_BACKEND", "interp")


def differences(f, x, step=1e-6):
    basis = np.eye(x.size).reshape(x.size, *x.shape) * step
    slopes = [(np.asarray(f(x + e)) - f(x - e)) / (2 * step) for e in basis]
    return np.moveaxis(slopes, 0, -1).reshape(np.shape(slopes[0]) + x.shape)


def close(found, wanted):
    assert np.shape(found) == np.shape(wanted)
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-7)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def softmax_loss(x):
    scores = M @ x
    return np.log(np.exp(scores - scores.max()).sum()) + scores.max() - scores[1]


def diffusion(x):
    u = x.copy()
    for _ in range(20):
        u[1:-1] += 0.1 * x[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
    return (u**2).sum()


def newton(x):
    root = x.sum()
    while abs(root * root - x.prod()) > 1e-13:
        root = (root + x.prod() / root) / 2
    return root if root > 0.1 else -root


def writes_its_argument(x):
    for i in range(1, len(x)):
        x[i] = x[i] * np.sin(x[i - 1])
    return x[-1]


@pytest.mark.parametrize(
    "f",
    [
        rosenbrock,
        softmax_loss,
        diffusion,
        newton,
        writes_its_argument,
        lambda x: np.cumprod(x).sum() + x[x > 0.3].sum() + x[::-1] @ x,
    ],
)
def test_gradients_of_numpy_code(f):
    x = X.copy()
    value, gradient = value_and_grad(f)(x)
    assert np.array_equal(x, X)
    close(value, f(X.copy()))
    close(gradient, differences(f, X))


def test_argnums_trees_and_aux():
    def loss(params, scale, *, power=2):
        (w, b), (v,) = params["layers"]
        return scale * ((w @ X + b) ** power).sum() * v, {"size": w.sum(), "count": 3}

    params = {"layers": [(M, 0.5), (np.float32(2),)]}
    (found, by_scale), aux = grad(loss, (0, 1), has_aux=True)(params, 3.0)
    (by_w, by_b), (by_v,) = found["layers"]
    assert isinstance(found["layers"], list) and by_v.dtype == np.float32
    close(by_w, 12 * np.outer(M @ X + 0.5, X))
    close(by_b, 12 * (M @ X + 0.5).sum())
    close(by_scale, 2 * ((M @ X + 0.5) ** 2).sum())
    assert aux["count"] == 3 and np.isclose(aux["size"], M.sum())


def test_jvp_and_vjp():
    def f(x, k):
        return np.sin(M @ x) * k, x.sum()

    value, (tangent, _) = jvp(f, (X, 2.0), (X**2, 1.0))
    close(value[0], 2 * np.sin(M @ X))
    close(tangent, 2 * np.cos(M @ X) * (M @ X**2) + np.sin(M @ X))
    x = X.copy()
    _, pull_back = vjp(f, x, 2.0)
    x[:] = 0
    by_x, by_k = pull_back((np.ones(3), 1.0))
    close(by_x, 2 * np.cos(M @ X) @ M + 1)
    close(by_k, np.sin(M @ X).sum())


@pytest.mark.parametrize("transform", [jacobian, jacfwd])
def test_a_jacobian_has_the_results_axes_first(transform):
    def f(m, x):
        return np.tanh(m @ x)

    by_m, by_x = transform(f, (0, 1))(M, X)
    close(by_m, differences(lambda m: f(m, X), M))
    close(by_x, differences(lambda x: f(M, x), X))


def test_higher_derivatives():
    close(hessian(rosenbrock)(X), differences(grad(rosenbrock), X))
    close(hessian(diffusion)(X), differences(grad(diffusion), X))
    close(grad(grad(grad(np.sin)))(1.0), -np.cos(1))
    close(grad(lambda x: x * grad(lambda y: x * y * y)(x))(3.0), 54)
    close(jit(lambda x, v: jvp(grad(rosenbrock), (x,), (v,))[1])(X, X), hessian(rosenbrock)(X) @ X)


def test_softplus_is_smooth_at_zero():
    close(grad(lambda z: np.logaddexp(0, z))(0.0), 0.5)
    close(hessian(lambda z: np.logaddexp(0, z))(0.0), 0.25)


def parts(z):
    return np.concatenate([z.real, z.imag])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.logaddexp2(x, 0) + np.sign(0 * x),
        lambda x: jvp(lambda y: np.sinc(y) + abs(y) ** 2, (x,), (X,))[1],
        lambda x: special.exprel(x) + special.log_ndtr(x) + special.erfcx(x + 6),
        lambda x: special.xlogy(x, x + 2) + special.expit(x - 1000),
        lambda x: abs(x + 1 + 1j * (2 * x + 1)),
        lambda x: parts(np.sqrt(1 + 1j * x) + np.exp(1 + 1j * x) + np.arctanh(x + 0.5j)),
        lambda x: np.linalg.pinv(np.eye(2) + x.reshape(2, 2)),
    ],
)
def test_where_a_formula_has_a_seam(f):
    close(jacfwd(f)(np.zeros(4)), differences(f, np.zeros(4)))


@pytest.mark.parametrize("transform", [jacfwd, grad])
@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.linalg.eigh(a)[1][0, -1] ** 2,
        lambda a: np.linalg.svd(a[:, :3])[0][0, 0] ** 2 + np.linalg.norm(a, 2),
    ],
)
def test_the_leading_vector_of_a_matrix_of_low_rank(f, transform):
    def along_a_line(t):
        return f(np.outer(X, X) + t * M.T @ M)

    close(transform(along_a_line)(0.0), differences(along_a_line, np.zeros(())))


def test_a_side_that_is_not_chosen_adds_no_nan():
    def entropy(p, y):
        return np.where(p > 0, p * np.log(p), 0).sum() + np.where(y == y, (y - p) ** 2, 0).sum()

    close(grad(entropy)(np.array([0.0, -1, 1]), np.array([np.nan, 0, np.nan])), [0, -2, 1])


def test_vmap():
    close(vmap(np.dot, (0, None))(M, X), M @ X)
    close(vmap(lambda column: column * 2, 1, 1)(M), 2 * M)
    close(vmap(vmap(lambda a, b: a * b, (None, 0)), (0, None))(X, X), np.outer(X, X))
    close(vmap(grad(rosenbrock))(M), [grad(rosenbrock)(row) for row in M])
    close(grad(lambda m: vmap(rosenbrock)(m).sum())(M), vmap(grad(rosenbrock))(M))
    both = vmap(lambda d: {"y": d["a"] + d["b"]}, ({"a": 0, "b": None},))({"a": X, "b": 1.0})
    close(both["y"], X + 1)


def test_vmap_maps_keywords_over_their_first_axis():
    def f(a, b):
        return a.sum() * b

    close(vmap(f, 1)(M[:, :3], b=M), M[:, :3].sum(0)[:, None] * M)
    close(grad(lambda x: vmap(f, (None,), axis_name="rows")(x, b=X).sum())(X), [X.sum()] * 4)


def test_lists_of_arrays_are_trees():
    close(jit(vmap(lambda pair: pair[0] * pair[1]))([X, 2 * X]), 2 * X * X)
    found = grad(lambda layers: layers[0]["w"] @ layers[1]["w"])([{"w": X}, {"w": 2 * X}])
    close(found[0]["w"], 2 * X)
    assert isinstance(grad(lambda pair: pair[0] @ pair[1])([X, X]), list)
    close(vjp(lambda x: [x, x * x], 3.0)[1]([1.0, 1.0])[0], 7)
    close(jit(lambda layers: sum(layer["w"] for layer in layers))([{"w": X}, {"w": X}]), 2 * X)


def test_a_function_of_the_language(compiled_backend):
    source = "def energy (xs: []f64) (k: f64) = k * f64.sum (map (\\x -> x * x) xs)"
    gradient = grad(arrkernel.compile(source, backend=compiled_backend).energy)
    close(gradient(X, 3.0), 6 * X)
    assert gradient.backend == compiled_backend
    assert "vjp" not in repr(gradient.show("ir", after="differentiate"))


def test_a_sparse_matrix_reaches_a_function_of_the_language():
    program = arrkernel.compile(
        """import "/stdlib"
           def total [m] [n] [k] (x: [n]f64) (a: sparse.csr [m] [n] [k] f64) =
             f64.sum (sparse.matvec a x)"""
    )
    close(grad(program.total)(X, sparse.csr_array(M)), M.sum(0))


def test_complex_arguments_follow_jax():
    close(grad(lambda z: (z * z).real)(3 + 4j), 6 + 8j)
    z = X + 1j * X[::-1]
    close(grad(np.sin, holomorphic=True)(z[0]), np.cos(z[0]))
    close(hessian(lambda z: (z**3).sum(), holomorphic=True)(z), np.diag(6 * z))
    close(jacfwd(lambda x: np.exp(1j * x))(X), np.diag(1j * np.exp(1j * X)))
    close(jacobian(lambda z: (z * z).real)(z), np.diag(2 * z))


def test_integers_may_be_allowed():
    assert grad(lambda pair: pair[0] * pair[1], np.int64(0), allow_int=True)((2.0, 3)) == (3, 0)


def test_minimize_takes_them_as_they_are():
    optimize = pytest.importorskip("scipy.optimize")
    both, second = value_and_grad(rosenbrock), hessian(rosenbrock)
    close(
        optimize.minimize(both, X, jac=True, hess=second, method="trust-exact", tol=1e-9).x, [1] * 4
    )


def test_a_checkpointed_loop_takes_less_memory():
    def simulate(k, steps):
        u = np.ones_like(k)
        for _ in range(steps):
            u[:] = u - 1e-3 * k * np.sin(u)
        return u.sum()

    compiled, k = jit(simulate, backend="cpu"), np.linspace(0, 1, 1000)
    plain, frugal = grad(compiled), grad(checkpoint(compiled))
    close(frugal(k, 2500), plain(k, 2500))
    assert plain.stats.peak_bytes > 2500 * k.nbytes > 15 * frugal.stats.peak_bytes


def test_a_gradient_can_be_pickled():
    close(pickle.loads(pickle.dumps(grad(rosenbrock)))(X), grad(rosenbrock)(X))


def test_a_gradient_sees_changed_data_and_raises_what_the_function_does():
    data = X.copy()

    def loss(w):
        if w < 0:
            raise ValueError("negative")
        return (w * data).sum()

    gradient = grad(loss)
    close(gradient(1.0), X.sum())
    data *= 2
    close(gradient(1.0), 2 * X.sum())
    with pytest.raises(arrkernel.RunError, match="negative"):
        gradient(-1.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(np.sin)(X), "one real float, not \\[\\]float64"),
        (lambda: grad(rosenbrock)(np.arange(3)), "needs floats"),
        (lambda: grad(rosenbrock, 1)(X), "argnums"),
        (lambda: grad(rosenbrock, has_aux=True)(X), "a pair"),
        (lambda: jvp(rosenbrock, (X,), (M,)), "structured alike"),
        (lambda: jvp(rosenbrock, (X,), (X[1:],)), "one shape"),
        (lambda: vjp(np.sin, X, has_aux=True), "a pair"),
        (lambda: grad(np.sin)(1j), "holomorphic"),
        (lambda: jacfwd(np.sin)(1j), "real arguments"),
        (lambda: grad(np.sin, holomorphic=True)(1.0), "must be complex"),
        (lambda: vmap(np.sin, out_axes=None)(X), "depends on a mapped argument"),
        (lambda: vmap(np.add)(X, M), "finds 4 and 3"),
        (lambda: vmap(np.add)(X, 1.0), "axis 0"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((CompileError, ValueError), match=message):
        call()
