"""When NumPy's routines stand in for the library's own code, and what happens if they fail."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arrkernel
from arrc.runtime import foreign

XS = np.random.default_rng(0).permutation(1000).astype(float)


def define(text, *options):
    return arrkernel.compile(f'import "/stdlib" {text}', *(options or ["cpu"])).f


@pytest.fixture
def sorted_by_numpy(monkeypatch):
    """The lengths of the arrays that NumPy sorts."""
    lengths, sort = [], foreign.ROUTINES["sort"]
    monkeypatch.setitem(foreign.ROUTINES, "sort", lambda *a: lengths.append(len(a[0])) or sort(*a))
    return lengths


def test_in_a_loop_only_long_arrays_go_to_numpy(sorted_by_numpy):
    f = define("""#[noinline] def second (xs: []f64) = (sort xs)[1]
                  def f (xs: []f64) ns = loop total = 0 for n in ns do total + second xs[:n]""")
    lengths = [5, 255, 256, 1000]
    assert f(XS, lengths) == sum(np.sort(XS[:n])[1] for n in lengths)
    assert sorted_by_numpy == [256, 1000]


def test_a_kernel_never_calls_python(sorted_by_numpy):
    f = define("""#[noinline] def second (xs: []f64) = (sort xs)[1]
                  def f (rows: [][]f64) = (map second rows, second rows[0, ::-2])""")
    rows = XS.reshape(2, 500)
    each, first = f(rows)
    assert_array_equal(each, np.sort(rows)[:, 1])
    assert first == np.sort(rows[0, ::-2])[1] and sorted_by_numpy == [250]


def test_the_pass_can_be_disabled_and_users_cannot_name_a_routine(sorted_by_numpy):
    assert_array_equal(define("def f (xs: []f64) = sort xs", "cpu", "foreign")(XS), np.sort(XS))
    assert_array_equal(define("#[foreign(sort)] def f (xs: []f64) = reverse xs")(XS), XS[::-1])
    assert sorted_by_numpy == []


def test_errors_and_interrupts_come_out_as_themselves(monkeypatch):
    f = define("def f (xs: []f64) = sort (map (+ 1) xs)")

    def no_room(*_):
        raise MemoryError("no room")

    with monkeypatch.context() as patch:
        patch.setitem(foreign.ROUTINES, "sort", no_room)
        with pytest.raises(MemoryError, match="no room"):
            f(XS)
        patch.setitem(foreign.ROUTINES, "sort", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            f(XS)
    with ThreadPoolExecutor(4) as threads:
        for found in threads.map(f, [XS] * 16):
            assert_array_equal(found, np.sort(XS) + 1)


def test_a_loop_of_calls_frees_what_they_take_and_give():
    f = define("def f (xs: []f64) = iterate 50 (\\xs -> map f64.sin (sort xs)) xs")
    f(XS)
    assert f.stats.peak_bytes <= 4 * XS.nbytes


def test_a_gradient_uses_the_routines_too(sorted_by_numpy):
    f = define("def f (xs: []f64) = vjp (\\xs -> dot (sort xs) (sort xs)) xs 1")
    assert_array_equal(f(XS), 2 * XS)
    assert sorted_by_numpy


@pytest.mark.parametrize(("length", "calls"), [(1 << 14, 3), (40, 0)])
def test_long_rows_go_to_numpy_one_by_one(sorted_by_numpy, length, calls):
    rows = np.random.default_rng(0).normal(size=(3, length))
    assert_array_equal(arrkernel.jit(lambda a: np.sort(a), "cpu")(rows), np.sort(rows))
    assert sorted_by_numpy == [length] * calls


def without_mean(xs):
    zs = np.fft.rfft(xs, axis=1)
    zs[:, 0] = 0
    return np.fft.irfft(zs, xs.shape[1], axis=1)


@pytest.fixture
def transformed_by_numpy(monkeypatch):
    """The batch sizes of the transforms that NumPy makes."""
    batches = []

    def counted(run):
        return lambda *arrays: batches.append(arrays[-1].shape[:-1]) or run(*arrays)

    for name in ("fft", "rfft", "irfft"):
        monkeypatch.setitem(foreign.ROUTINES, name, counted(foreign.ROUTINES[name]))
    return batches


def test_transforms_along_an_axis_are_one_call(transformed_by_numpy):
    xs = np.random.default_rng(0).normal(size=(2, 50, 3))
    np.testing.assert_allclose(arrkernel.jit(without_mean, "cpu")(xs), without_mean(xs), atol=1e-9)
    assert [sorted(batch) for batch in transformed_by_numpy] == [[2, 3], [2, 3]]


@pytest.mark.parametrize(
    ("row", "expected", "batches"),
    [
        ("peak r", lambda r: np.abs(np.fft.fft(r)[1:]).max(), [(5,)]),
        ("if r[0] > 0 then peak r else 0", lambda r: (r[0] > 0) * max(abs(np.fft.fft(r)[1:])), []),
        ("peak (filter (> -9) r)", lambda r: np.abs(np.fft.fft(r)[1:]).max(), []),
    ],
)
def test_only_transforms_of_one_size_at_every_point_are_batched(
    transformed_by_numpy, row, expected, batches
):
    f = define(f"""
        #[noinline] def peak (xs: []f64) = f64.maximum (map complex.abs (fft xs with [0] = 0))
        def f (rows: [][]f64) = map (\\r -> {row}) rows""")
    rows = np.random.default_rng(0).normal(size=(5, 16))
    np.testing.assert_allclose(f(rows), [expected(r) for r in rows])
    assert transformed_by_numpy == batches
