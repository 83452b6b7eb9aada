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
