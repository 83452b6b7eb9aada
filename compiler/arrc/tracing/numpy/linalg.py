"""`np.linalg`, over the standard library. Leading axes are a batch."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from arrc.stage import trees
from arrc.tracing import arrays
from arrc.tracing.calls import call_library
from arrc.tracing.graph import current
from arrc.tracing.numpy.common import (
    along,
    axes_of,
    batched,
    converted,
    gathered,
    inexact,
    one_of,
    real_only,
    replaced,
    required,
    result_type,
    strong,
)
from arrc.tracing.numpy.creation import arange, eye, full
from arrc.tracing.ops import control
from arrc.tracing.registry import implements, refuses
from arrc.tracing.values import (
    Complex,
    atoms,
    known,
    traced,
    wrapped,
)

# NumPy does not export the types of its results.
_SlogdetResult, _EighResult, _QRResult, _SVDResult = (
    type(getattr(np.linalg, name)(np.eye(1))) for name in ("slogdet", "eigh", "qr", "svd")
)
_SINGULAR = "the matrix is singular"


def _floating(*values: Any) -> list[Any]:
    """The arrays in the one type in which NumPy would compute."""
    given = list(map(inexact, values))
    if any(a.dtype == "f2" for a in given):
        raise TypeError("float16 is not supported")
    return [converted(a, result_type(*given)) for a in given]


def _matrix(a: Any) -> Any:
    if (a := traced(a)).ndim < 2:
        raise ValueError(f"it needs at least 2 dimensions, but the array has {a.ndim}")
    return a


def _square(a: Any) -> Any:
    """With one atom for both sizes."""
    *_, m, n = (a := _matrix(a)).shape
    a = required(a, m == n, "the matrix must be square")
    shape = replaced(a.real._shape, a.ndim - 1, a.real._shape[-2])
    return wrapped(a, (arrays.with_shape(current(), part, shape) for part in atoms(a)))


def _on_squares(name: str, a: Any) -> Any:
    return batched(partial(call_library, name), [2], *_floating(_square(a)))


def _unless_nan(result: Any, message: str, *inputs: Any) -> Any:
    """The library gives NaN where NumPy raises."""
    fine = ~np.isnan(result).any()
    for array in inputs:
        fine = fine | ~np.isfinite(array).all()
    return required(result, fine, message)


def _as_real(a: Any) -> Any:
    """A real matrix of twice the size, which adds and multiplies as the complex one does."""
    rows = np.stack([np.stack([a.real, -a.imag], -1), np.stack([a.imag, a.real], -1)], -3)
    return rows.reshape(*a.shape[:-2], 2 * a.shape[-2], 2 * a.shape[-1])


def _through_real(function: Callable[[Any], Any], a: Any) -> Any:
    result = function(_as_real(a))
    real = result[..., ::2, ::2].copy()
    return Complex(real, np.full_like(real, result[..., 1::2, ::2]))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = _floating(_square(a), b)
    name, rank = ("solve", 1) if b.ndim == 1 else ("solve_matrix", 2)
    return _unless_nan(batched(partial(call_library, name), [2, rank], a, b), _SINGULAR, a, b)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return _unless_nan(_on_squares("inv", a), _SINGULAR, a)


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return _on_squares("det", a)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    if not isinstance(a := traced(a), Complex):
        return _SlogdetResult(*_on_squares("slogdet", a))
    logarithm = slogdet(_as_real(a)).logabsdet / 2
    scale = np.exp(
        np.where(np.isinf(logarithm), 0, logarithm) / converted(a.shape[-1], logarithm.dtype)
    )
    return _SlogdetResult(np.sign(det(a / scale[..., None, None])), logarithm)


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    if upper:
        return cholesky(_matrix(a).mT).mT
    if isinstance(a := traced(a), Complex):
        return _through_real(cholesky, a)
    return _unless_nan(_on_squares("cholesky", a), "the matrix is not positive definite")


@implements("scipy.linalg.solve_triangular")
def solve_triangular(a: Any, b: Any, *, lower: bool = False) -> Any:
    dtype = result_type(strong(a), strong(b), np.float32(0))
    a, b = converted(_square(a), dtype), converted(b, dtype)
    if a.ndim > 2 or b.ndim > 2:
        raise ValueError("it takes one matrix; use `np.linalg.solve` for several")
    a = required(a, np.all(np.diag(a) != 0), _SINGULAR)
    a = required(a, np.isfinite(a).all() & np.isfinite(b).all(), "the arrays must be finite")
    return along(partial(call_library, "solve_lower" if lower else "solve_upper", a), b, 0)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    if (n := operator.index(n)) == 1 and traced(a).shape[-2:-1] == traced(a).shape[-1:]:
        return a
    result = a = _square(a) if n >= 0 else inv(a)
    for bit in bin(abs(n))[3:]:
        result = result @ result @ a if bit == "1" else result @ result
    return result if n else np.where(True, eye(a.shape[-1], dtype=a.dtype), a)


def _symmetric(a: Any, UPLO: str) -> Any:
    """A real matrix whose lower triangle has the eigenvalues: each twice, if `a` is complex."""
    one_of("UPLO", UPLO.upper(), "L", "U")
    a = np.tril(_matrix(a) if UPLO.upper() == "L" else _matrix(a).mT.conj())
    a = required(a, np.isfinite(a).all(), "the matrix must be finite")
    return _as_real(Complex(a.real, np.tril(a.imag, -1))) if isinstance(a, Complex) else a


def _independent_half(values: Any, vectors: Any) -> tuple[Any, Any]:
    """Each complex eigenvector `z` has come with `1j * z`. Gram-Schmidt with pivoting picks one."""
    n, rows = values.size // 2, vectors.T

    def pick(state: Any) -> Any:
        k, picked, basis, rest = state
        sizes = vector_norm(rest, axis=1)
        z, now = rest[sizes.argmax()] / sizes.max(), arange(n) == k
        rest = rest - np.outer(rest @ z.conj(), z)
        return k + 1, np.where(now, sizes.argmax(), picked), np.where(now[:, None], z, basis), rest

    candidates = Complex(rows[:, ::2], rows[:, 1::2])
    start = 0, full(n, 0), full((n, candidates.shape[1]), 0, candidates.dtype), candidates
    _, picked, basis, _ = control.while_loop(lambda state: state[0] < n, pick, start)
    return values[::2].copy(), basis[picked.argsort()].T


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    found = _on_squares("eigh", _symmetric(a, UPLO))
    if isinstance(traced(a), Complex):
        found = batched(_independent_half, [1, 2], *found)
    return _EighResult(*found)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    values = _on_squares("eigvalsh", _symmetric(a, UPLO))
    return values[..., ::2].copy() if isinstance(traced(a), Complex) else values


refuses(np.linalg.eig, np.linalg.eigvals, instead="for a symmetric matrix, use `np.linalg.eigh`")


def _widened(a: Any) -> Any:
    """With columns of zeros, until it is at least square."""
    *batch, m, n = a.shape
    return np.concatenate([a, full((*batch, m, np.maximum(m - n, 0)), 0, a.dtype)], -1)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    one_of("mode", mode, "reduced", "complete", "r")
    (a,) = _floating(real_only(a))
    q, r = batched(
        partial(call_library, "qr"), [2], _widened(_matrix(a)) if mode == "complete" else a
    )
    return r if mode == "r" else _QRResult(q, r[..., : a.shape[-1]] if mode == "complete" else r)


def _singular_problem(a: Any) -> tuple[Any, Any, Any]:
    """With `a = left @ b @ right.T` for a square `b`, the matrix `[[0, b], [b.T, 0]]`.

    Its eigenvalues are the singular values and their negatives, and each eigenvector is a left
    singular vector on top of a right one. Unlike `a.T @ a`, it keeps the small ones accurate.
    """
    left, r = qr(a)
    right, b = qr(r.T)
    zeros = np.zeros_like(b := _square(b))
    return left, np.block([[zeros, b.T], [b, zeros]]), right


def _orthonormal(columns: Any) -> Any:
    """The eigenvectors for singular values near zero mix with those for their negatives."""
    q, r = qr(columns)
    return q * np.where(np.diag(r) < 0, -1, 1).astype(q.dtype)


def _completed(columns: Any) -> Any:
    """An orthogonal matrix that starts with these columns."""
    q = qr(columns, "complete").Q
    q[:, : columns.shape[1]] = columns
    return q


def _largest_half(values: Any) -> Any:
    n = values.shape[-1]
    return gathered(values, values.ndim - 1, n // 2, lambda i: n - 1 - i)


def _reduced_svd(a: Any, values_only: bool = False) -> tuple[Any, Any, Any]:
    """`u`, `s` and `v`. With `values_only`, nothing but a derivative needs the vectors."""
    left, problem, right = _singular_problem(a)
    values, vectors = map(_largest_half, eigh(problem))
    u, v = left @ vectors[: values.size], right @ vectors[values.size :]
    s = abs(_largest_half(eigvalsh(problem)) if values_only else values)
    u, v = _orthonormal(u), _orthonormal(v)
    u, s, v = call_library("linalg/singular_factors", *_floating(a), u, s, v)
    return u, s, v


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    if isinstance(x := _matrix(x), Complex):
        return svdvals(_as_real(x))[..., ::2].copy()
    return batched(lambda a: _reduced_svd(a, values_only=True)[1], [2], x)


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    def factors(a: Any) -> tuple[Any, Any, Any]:
        u, s, v = _reduced_svd(a)
        return (_completed(u), s, _completed(v).T) if full_matrices else (u, s, v.T)

    return _SVDResult(*batched(factors, [2], real_only(a))) if compute_uv else svdvals(a)


def _significant(s: Any, ratio: Any) -> Any:
    return s > traced(ratio)[..., None] * s.max(-1, keepdims=True, initial=0)


def _noise(a: Any) -> Any:
    return np.maximum(*a.shape[-2:]) * np.finfo(inexact(a).dtype).eps


def _reciprocals(s: Any, ratio: Any) -> Any:
    kept = _significant(s, ratio)
    return np.where(kept, 1 / np.where(kept, s, 1), 0)


def _least_squares(a: Any, ratio: Any, b: Any = None) -> tuple[Any, Any]:
    """The pseudo-inverse of a real matrix, times the matrix `b` if given; and the singular values.

    It comes from QR if the rank is full: singular vectors have no derivative where values repeat.
    """

    def times_b(matrix: Any) -> Any:
        return matrix if b is None else matrix @ b

    def divided(r: Any, columns: Any) -> Any:
        return along(partial(call_library, "solve_upper", _square(r)), columns, 0)

    u, s, vt = svd(a, full_matrices=False)
    kept = _significant(s, ratio)  # The other vectors may have no derivative.
    u, vt = np.where(kept, u, 0), np.where(kept[:, None], vt, 0)
    by_svd = vt.T @ (_reciprocals(s, ratio)[:, None] * times_b(u.T))
    (q, r), (wide_q, wide_r) = qr(a), qr(a.T)
    tall, wide = divided(r, times_b(q.T)), times_b(divided(wide_r, wide_q.T).T)
    by_qr = control.cond(a.shape[0] >= a.shape[1], tall, wide)
    return control.cond(kept.all(), by_qr, by_svd), s


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, *, rtol: Any = 1e-15) -> Any:
    a = _matrix(a)
    ratio = rcond if rcond is not None else _noise(a) if rtol is None else rtol
    if isinstance(a, Complex):
        return _through_real(partial(pinv, rcond=ratio), a)
    return batched(lambda a, ratio: _least_squares(a, ratio)[0], [2, 0], *_floating(a), ratio)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = _floating(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise ValueError("it takes a matrix, and a vector or a matrix")
    eps = np.finfo(a.dtype).eps
    ratio = _noise(a) if rcond is None else np.where(traced(rcond) < 0, eps, rcond)
    if isinstance(a, Complex):
        x, s = pinv(a, ratio) @ b, svdvals(a)
    else:
        x, s = _least_squares(a, ratio, b if b.ndim == 2 else b[:, None])
        x = x if b.ndim == 2 else x[:, 0].copy()
    rank = _significant(s, ratio).sum(dtype="i4")
    residuals = np.atleast_1d((abs(b - a @ x) ** 2).sum(0))
    overdetermined = (rank == a.shape[1]) & (a.shape[0] > a.shape[1])
    return x, residuals[: residuals.size * overdetermined], rank, s


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, *, rtol: Any = None) -> Any:
    if (a := traced(A)).ndim < 2:
        return converted(np.any(a != 0), int)
    if tol is not None:
        return (svdvals(a) > traced(tol)[..., None]).sum(-1)
    return _significant(svdvals(a), _noise(a) if rtol is None else rtol).sum(-1)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    if (p := known(p)) in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(_on_squares("inv", x), ord=p)
    return np.where(np.isnan(ratio) & ~np.isnan(x).any((-2, -1)), np.inf, ratio)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x, ord, options = inexact(x), known(ord), {"axis": axis, "keepdims": keepdims}
    if isinstance(ord, str):
        raise ValueError(f"a vector has no norm {ord!r}")
    if ord in (None, 2):
        return np.sqrt(np.sum(reduce(np.add, (p * p for p in trees.leaves(x))), **options))
    if ord in (np.inf, -np.inf):
        return abs(x).max(initial=0, **options) if ord > 0 else abs(x).min(**options)
    if ord in (0, 1):
        return (abs(x) if ord else converted(x != 0, x.real.dtype)).sum(**options)
    return (abs(x) ** float(ord)).sum(**options) ** (1 / float(ord))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    x, ord = inexact(_matrix(x)), known(ord)
    one_of("ord", ord, None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    if ord in (None, "fro"):
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    sizes = svdvals(x) if ord in ("nuc", 2, -2) else abs(x).sum(-2 if ord in (1, -1) else -1)
    result = (
        sizes.sum(-1) if ord == "nuc" else sizes.max(-1, initial=0) if ord > 0 else sizes.min(-1)
    )
    return result[..., None, None] if keepdims else result


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = traced(x)
    axes = axes_of(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("it needs one axis or two")
    result = matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord=ord)
    return np.expand_dims(result, axes) if keepdims else result
