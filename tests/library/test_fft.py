"""Fourier transforms and convolutions agree with NumPy."""

import numpy as np
import pytest

from arrkernel import RunError
from library.samples import COMPLEX, INEXACT, INTEGERS, assert_close, normal

LENGTHS = (1, 2, 3, 12, 64, 97, 1024)


@pytest.mark.types(*COMPLEX, "f64", "f32", "i16")
@pytest.mark.emulated
def test_one_transform(build, t):
    f = build(f"(xs: []{t})", "(fft xs, ifft xs)")
    assert [len(each) for each in f(normal(t, 0))] == [0, 0]
    for n in LENGTHS:
        xs = normal(t, n)
        for found, expected in zip(f(xs), (np.fft.fft(xs), np.fft.ifft(xs))):
            assert found.dtype == expected.dtype
            assert_close(found, expected, t)
    assert np.isnan(f(np.full(8, np.nan, xs.dtype))[0]).all() if t != "i16" else True


@pytest.mark.types("f32", "f64")
@pytest.mark.costly
def test_real_transforms_inside_a_map(build, t):
    f = build(
        f"n (rows: [][]{t})", "unzip (map (\\xs -> let zs = rfft xs in (zs, irfft n zs)) rows)"
    )
    for n in LENGTHS[:-1]:
        rows = normal(t, 9, n)
        for m in {n, n + 3, max(1, n - 1)}:
            zs, back = f(m, rows)
            assert_close(zs, np.fft.rfft(rows), t)
            assert_close(back, np.fft.irfft(zs, m), t)


@pytest.mark.types("f64", "f32")
def test_real_transforms(build, t):
    f = build(f"n (xs: []{t})", "(rfft xs, irfft n (rfft xs))")
    assert [each.tolist() for each in f(2, normal(t, 0))] == [[0], [0, 0]]
    for n in LENGTHS:
        for m in (n, n + 3):
            zs, back = f(m, normal(t, n))
            assert_close(zs, np.fft.rfft(normal(t, n)), t)
            assert_close(back, np.fft.irfft(zs, m), t)
    with pytest.raises(RunError, match="negative"):
        f(-1, normal(t, 4))


@pytest.mark.types(*COMPLEX, "f64")
def test_several_dimensions(build, t):
    f = build(f"(xs: [][][]{t})", "ifft3 xs")
    for shape in ((1, 1, 1), (2, 3, 4), (5, 8, 3)):
        assert_close(f(normal(t, *shape)), np.fft.ifftn(normal(t, *shape)), t)


@pytest.mark.types(*INTEGERS, *INEXACT)
def test_convolution(build, t):
    f = build(f"(a: []{t}) b", "convolve a b")
    for n, m in ((1, 1), (2, 97), (97, 3), (31, 31)):
        assert_close(f(normal(t, n), normal(t, m)), np.convolve(normal(t, n), normal(t, m)), t)
    with pytest.raises(RunError, match="empty array"):
        f(normal(t, 0), normal(t, 3))


@pytest.mark.types("f64", "f32")
def test_convolution_by_transforms(build, t):
    f = build(f"(a: []{t}) b", "fftconvolve a b")
    for n, m in ((1, 1), (2, 97), (33, 32)):
        assert_close(f(normal(t, n), normal(t, m)), np.convolve(normal(t, n), normal(t, m)), t)
