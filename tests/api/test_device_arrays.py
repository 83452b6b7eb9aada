"""Exchanges with CuPy, PyTorch and JAX on a real GPU. `test_array_exchange.py` has mocks."""

import gc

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
def bytes (xs: []u8) = u8.sum xs
def bump (xs: *[]f32) = xs with [0] = 99
def pairs 't (xs: []t) = zip xs (indices xs)
"""

ROWS = np.arange(12, dtype="f4").reshape(3, 4)


@pytest.fixture(scope="module")
def program():
    return arrkernel.compile(SOURCE, "cuda")


def array_library(name):
    library = pytest.importorskip(name)
    if name == "jax" and library.default_backend() != "gpu":
        pytest.skip("this JAX has no GPU")
    return library.numpy if name == "jax" else library


@pytest.fixture(params=["cupy", "torch", "jax"])
def to_device(request):
    """Also takes a device array, as the library's users would."""
    library = array_library(request.param)
    if request.param == "torch":
        return lambda array: library.as_tensor(array, device="cuda")
    return library.asarray


def address(array):
    return array.__cuda_array_interface__["data"][0]


@pytest.mark.gpu
def test_device_arrays_go_in_and_out_without_a_copy(program, to_device):
    rows = to_device(ROWS)
    assert program.doubled._routine(None)._plain_readers[0](rows).address == address(rows)
    result = program.doubled(rows)
    assert address(to_device(result)) == address(result) != address(rows)
    assert to_device(result).tolist() == (2 * ROWS).tolist()
    assert_array_equal(np.asarray(program.doubled(result)), 4 * ROWS, strict=True)


@pytest.mark.gpu
def test_other_layouts_and_types_are_converted_on_the_device(program, to_device):
    assert_array_equal(np.asarray(program.doubled(to_device(ROWS).T[::2])), 2 * ROWS.T[::2])
    assert_array_equal(np.asarray(program.doubled(to_device(ROWS.astype("f8")))), 2 * ROWS)
    assert program.total(to_device(np.arange(5))) == 10
    with pytest.raises(ValueError, match="does not fit"):
        program.bytes(to_device(np.array([300], "i4")))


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
    names["xs"] *= 0
    assert address(names["ys"]) and names["at"](0) == 4
    assert session.run("f32.sum ys + at 0", Flags("cpu")).value == 30


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cupy", "torch", "jax"])
def test_a_result_taken_by_dlpack_outlives_its_name(program, name):
    library, gpu = array_library(name), driver.device("cuda")
    with gpu.active():
        rows = gpu.to_device(ROWS)
    taken = library.from_dlpack(result := program.doubled(rows))
    assert address(taken) == result.address
    del result
    overwrite_spare_buffers(program, ROWS)
    assert taken.tolist() == (2 * ROWS).tolist()


@pytest.mark.gpu
def test_a_result_taken_by_asarray_outlives_its_name(program, to_device):
    taken = to_device(program.doubled(to_device(ROWS)))
    overwrite_spare_buffers(program, ROWS)
    assert taken.tolist() == (2 * ROWS).tolist()


def overwrite_spare_buffers(program, like):
    gc.collect()
    for _ in range(4):
        program.doubled(-np.ones_like(like))


@pytest.fixture(params=["cupy", "torch"])
def side_stream(request):
    """A library, and a stream of it that the default stream does not wait for."""
    library = array_library(request.param)
    if request.param == "cupy":
        return library, library.cuda.Stream(non_blocking=True)
    return library, library.cuda.stream(library.cuda.Stream())


def slow_ones(library):
    """Ones, after enough queued work that the host is far ahead of the GPU."""
    options = {"device": "cuda"} if library.__name__ == "torch" else {}
    ones = library.ones((4096, 4096), dtype=library.float32, **options)
    for _ in range(50):
        ones = ones @ ones / 4096
    return ones


@pytest.mark.gpu
def test_an_argument_that_a_side_stream_is_writing(program, side_stream):
    library, stream = side_stream
    program.doubled(ROWS)
    with stream:
        for k in (3, 5):
            assert (np.asarray(program.doubled(slow_ones(library)[:64] * k)) == 2 * k).all()


@pytest.mark.gpu
def test_an_argument_that_jax_is_writing(program):
    jnp = array_library("jax")
    for k in (3, 5):
        assert (np.asarray(program.doubled(slow_ones(jnp)[:64] * k)) == 2 * k).all()


@pytest.mark.gpu
def test_a_result_that_a_side_stream_is_reading(program, side_stream):
    library, stream = side_stream
    like = np.ones((64, 4096), "f4")
    with stream:
        for _ in range(2):  # The first time, the library's own allocations make it wait.
            taken = library.from_dlpack(program.doubled(slow_ones(library)[:64]))
            later = slow_ones(library)[:64] * taken
            del taken
            overwrite_spare_buffers(program, like)
            assert bool((later == 2).all())


@pytest.mark.gpu
def test_torch_tensors_that_cannot_be_used(program):
    torch = pytest.importorskip("torch")
    rows = torch.ones(3, 4, device="cuda")
    with pytest.raises(TypeError, match="holds bfloat16"):
        program.doubled(rows.bfloat16())
    with pytest.raises((ValueError, RuntimeError), match="detach"):
        program.doubled(rows.clone().requires_grad_())
    if torch.cuda.device_count() > 1:
        with pytest.raises(ValueError, match="is on GPU 1"):
            program.doubled(rows.to("cuda:1"))


def test_the_gather_follows_strides_and_checks_that_integers_fit():
    gather = driver.build(gather_function(I64, U8, rank=2), "cuda-emu")
    flat = np.arange(12)
    (dense,), _ = gather([flat, 3, 4, 3, -1, 4])
    assert_array_equal(dense, flat.reshape(3, 4).T[::-1].astype("u1"), strict=True)
    with pytest.raises(arrkernel.RunError, match="-1 does not fit in u8"):
        gather([flat - 1, 0, 1, 1, 1, 1])
