"""Arrays that are already on the GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arrkernel
from arrc import driver
from arrc.ir.types import I64, U8
from arrkernel.api.device_arrays import gather_function
from arrkernel.notebook.flags import Flags
from arrkernel.notebook.session import Session

SOURCE = """
def doubled (rows: [][]f32) = map (map (* 2)) rows
def total (xs: []i32) = i32.sum xs
def bump (xs: *[]f32) = xs with [0] = 99
def pairs 't (xs: []t) = zip xs (indices xs)
"""

ROWS = np.arange(12, dtype="f4").reshape(3, 4)


@pytest.fixture(scope="module")
def program():
    return arrkernel.compile(SOURCE, "cuda")


@pytest.fixture(params=["cupy", "torch"])
def to_device(request):
    """Also wraps a device array, without a copy."""
    library = pytest.importorskip(request.param)
    if request.param == "cupy":
        return library.asarray
    return lambda array: library.as_tensor(array, device="cuda")


def address(array):
    return array.__cuda_array_interface__["data"][0]


@pytest.mark.gpu
def test_device_arrays_go_in_and_out_without_a_copy(program, to_device):
    rows = to_device(ROWS)
    assert program.doubled._routine(None)._plain_readers[0](rows) is rows
    result = program.doubled(rows)
    assert address(to_device(result)) == address(result) != address(rows)
    assert_array_equal(np.asarray(program.doubled(result)), 4 * ROWS, strict=True)


@pytest.mark.gpu
def test_other_layouts_and_types_are_converted_on_the_device(program, to_device):
    assert_array_equal(np.asarray(program.doubled(to_device(ROWS).T[::2])), 2 * ROWS.T[::2])
    assert_array_equal(np.asarray(program.doubled(to_device(ROWS.astype("f8")))), 2 * ROWS)
    assert program.total(to_device(np.arange(5))) == 10
    with pytest.raises(ValueError, match="does not fit"):
        program.total(to_device(np.array([2**40])))


@pytest.mark.gpu
def test_a_device_argument_is_never_changed(program, to_device):
    xs = to_device(ROWS[0])
    assert np.asarray(program.bump(xs))[0] == 99 and float(xs[0]) == 0


@pytest.mark.gpu
def test_records_stay_on_the_device_as_columns(program, to_device):
    values, positions = program.pairs(to_device(ROWS[1]))
    assert address(values) and np.asarray(positions).tolist() == [0, 1, 2, 3]


@pytest.mark.gpu
def test_cells_use_and_capture_device_arrays(to_device):
    session = Session(names := {"xs": to_device(ROWS[1])})
    session.run("let ys = map (+ 1) xs\ndef at (i: i64) = xs[i]", Flags("cuda"))
    names["xs"][:] = 0
    assert address(names["ys"]) and names["at"](0) == 4
    assert session.run("f32.sum ys + at 0", Flags("cpu")).value == 30


def test_the_gather_follows_strides_and_checks_that_integers_fit():
    gather = driver.build(gather_function(I64, U8, rank=2), "cuda-emu")
    flat = np.arange(12)
    (dense,), _ = gather([flat, 3, 4, 3, -1, 4])
    assert_array_equal(dense, flat.reshape(3, 4).T[::-1].astype("u1"), strict=True)
    with pytest.raises(arrkernel.RunError, match="-1 does not fit in u8"):
        gather([flat - 1, 0, 1, 1, 1, 1])
