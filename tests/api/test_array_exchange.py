"""Sharing arrays with other libraries: streams, owners and GPUs, with the emulator as the GPU.

`test_device_arrays.py` makes the same exchanges with real libraries, on a real GPU.
"""

import ctypes
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arrkernel
from arrc import driver
from arrc.codegen.gpu import nvvm
from arrc.codegen.gpu.emulator.machine import Emulated
from arrc.runtime import dlpack
from arrc.runtime.emulator import Emulator
from arrkernel.api import compile_cache, device_arrays
from arrkernel.notebook.flags import Flags
from arrkernel.notebook.session import Session

ROWS = np.arange(12, dtype="f4").reshape(3, 4)


@pytest.fixture(scope="module")
def gpu():
    device = Emulator()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "device", lambda backend: device)
        patch.setattr(nvvm, "Cuda", Emulated)
        forget_executables()
        yield device
    forget_executables()


def forget_executables():
    compile_cache._build.cache_clear()
    device_arrays._gather.cache_clear()


@pytest.fixture(scope="module")
def program(gpu):
    source = "def doubled (rows: [][]f32) = map (map (* 2)) rows\ndef first 't (xs: []t) = xs[0]"
    return arrkernel.compile(source, "cuda")


class Tensor:
    """Speaks only DLPack. Its elements are written only once the default stream waits for them."""

    def __init__(self, array, place=(dlpack.CUDA, 0), **changes):
        self.array, self.place, self.changes = array, place, changes
        self.pending = array.copy()
        array[...] = 0

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, stream=None, **options):
        if stream == 1:
            self.array[...] = self.pending
        capsule = self.array.__dlpack__(**options)
        for field, value in {"device_kind": self.place[0], **self.changes}.items():
            setattr(dlpack.tensor_in(capsule), field, value)
        return capsule


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream)


def with_interface(array, **changes):
    return SimpleNamespace(__cuda_array_interface__=array.__array_interface__ | changes, of=array)


def consume(array, **options):
    """Takes a result as another library would. The emulator's memory is readable by NumPy."""
    capsule = array.__dlpack__(**options)
    tensor = dlpack.tensor_in(capsule)
    assert (tensor.device_kind, tensor.device_number) == array.__dlpack_device__() == (2, 0)
    tensor.device_kind = dlpack.CPU
    return np.from_dlpack(type("Capsule", (), {"__dlpack__": lambda *_, **__: capsule})())


@pytest.mark.parametrize("kind", [Tensor, OldTensor])
@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a.T[::-2], lambda a: a[:0], lambda a: a.astype("f8")]
)
def test_an_argument_is_read_after_it_is_written(program, kind, view):
    result = program.doubled(kind(view(ROWS.copy())))
    assert_array_equal(np.asarray(result), 2 * view(ROWS).astype("f4"), strict=True)


def test_a_dense_argument_is_used_in_place_and_then_released(program):
    rows = ROWS.copy()
    borrowed = program.doubled._routine(None)._plain_readers[0](Tensor(rows))
    assert borrowed.address == rows.ctypes.data
    alive = weakref.ref(rows)
    del rows
    assert alive() is not None
    del borrowed
    assert alive() is None


def test_offsets_and_managed_memory(program):
    lower = Tensor(rows := ROWS.copy(), place=(dlpack.CUDA_MANAGED, 1))
    lower.changes = {"data": rows.ctypes.data - 16, "byte_offset": 16, "strides": None}
    assert_array_equal(np.asarray(program.doubled(lower)), 2 * ROWS)


@pytest.mark.parametrize("dtype", ["?", "u1", "f2"])
def test_element_types(program, dtype):
    first = program.first(Tensor(np.ones(3, dtype)))
    assert first == 1 and first.dtype == dtype


def test_an_interface_names_its_stream_or_all_streams_are_awaited(program, gpu, monkeypatch):
    gc.collect()
    gpu.reclaim()
    waits = []
    monkeypatch.setattr(gpu, "drain", lambda stream=0: waits.append(stream))
    monkeypatch.setattr(gpu, "drain_all", lambda: waits.append("all"))
    for changes in ({"stream": 77}, {"stream": None}, {"stream": 1}, {"version": 2}):
        assert_array_equal(np.asarray(program.doubled(with_interface(ROWS, **changes))), 2 * ROWS)
    assert [stream for stream in waits if stream] == [77, "all"]


def test_an_array_on_another_gpu_is_refused(program, gpu, monkeypatch):
    message = "argument `rows` of `doubled` is on GPU 3, but arrkernel is using GPU 0"
    with pytest.raises(ValueError, match=message):
        program.doubled(Tensor(ROWS.copy(), place=(dlpack.CUDA, 3)))
    monkeypatch.setattr(gpu, "locate", lambda address: 3)
    with pytest.raises(ValueError, match=message):
        program.doubled(with_interface(ROWS))
    monkeypatch.setattr(gpu, "locate", lambda address: None)
    with pytest.raises(ValueError, match="not in a GPU's memory"):
        program.doubled(with_interface(ROWS))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Tensor(ROWS.astype("f2"), type_kind=4), "holds bfloat16"),
        (lambda: Tensor(ROWS.astype("u1"), type_kind=10), r"DLPack's type \(10, 8, 1\)"),
        (lambda: Tensor(ROWS.astype("c8")), "complex numbers"),
        (lambda: Tensor(ROWS.copy(), byte_offset=1), "unaligned"),
        (lambda: with_interface(ROWS, mask=with_interface(ROWS > 0)), "masked"),
    ],
)
def test_what_cannot_be_read_is_named(program, make, message):
    with pytest.raises(TypeError, match=message):
        program.doubled(make())


def test_a_result_outlives_its_name_in_the_library_that_took_it(program):
    taken = consume(program.doubled(Tensor(ROWS.copy())), stream=77)
    gc.collect()
    others = [program.doubled(Tensor(-ROWS)) for _ in range(4)]
    assert taken.ctypes.data not in [other.address for other in others]
    assert_array_equal(taken, 2 * ROWS, strict=True)


@pytest.mark.parametrize("share", [consume, lambda array: array.__cuda_array_interface__])
def test_a_shared_result_is_reused_only_after_all_streams_finish(program, gpu, monkeypatch, share):
    result = program.doubled(Tensor(ROWS.copy()))
    address, lease, seen = result.address, weakref.ref(result._owner), []
    share(result), share(result)
    side_stream = np.ctypeslib.as_array((ctypes.c_float * 12).from_address(address))
    monkeypatch.setattr(gpu, "drain_all", lambda: seen.append(side_stream.copy()))
    del result
    assert lease() is not None
    program.doubled(Tensor(-ROWS))
    assert_array_equal(seen, [2 * ROWS.ravel()])
    assert lease() is None


def test_our_own_results_need_no_wait(program, gpu, monkeypatch):
    rows = program.doubled(Tensor(ROWS.copy()))
    monkeypatch.setattr(gpu, "drain_all", pytest.fail)
    for _ in range(3):
        rows = program.doubled(rows)
    assert_array_equal(np.asarray(rows), 16 * ROWS)


def test_copies_and_other_devices_on_request(program):
    result = program.doubled(Tensor(ROWS.copy()))
    assert consume(result, copy=False, dl_device=(2, 0)).ctypes.data == result.address
    copy = consume(result, copy=True, max_version=(1, 0))
    assert copy.ctypes.data != result.address and (copy == 2 * ROWS).all()
    assert_array_equal(np.from_dlpack(result, device="cpu"), 2 * ROWS)
    assert consume(program.doubled(Tensor(ROWS[:0].copy()))).shape == (0, 4)
    for options in ({"dl_device": (2, 1)}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError, match="only by a copy to the CPU"):
            result.__dlpack__(**options)


def test_jax_never_takes_a_result_without_its_owner(program, monkeypatch):
    jax = pytest.importorskip("jax")
    result = program.doubled(Tensor(ROWS.copy()))
    monkeypatch.setattr(type(result), "__cuda_array_interface__", property(pytest.fail))
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    assert_array_equal(jax.numpy.asarray(result), 2 * ROWS)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax.numpy, "from_dlpack", lambda array: consume(array) + 1)
    assert_array_equal(jax.numpy.asarray(result), 2 * ROWS + 1)


def test_cells_use_and_capture_device_arrays(gpu):
    session = Session(names := {"xs": Tensor(ROWS[1].copy())})
    session.run("let ys = map (+ 1) xs\ndef at (i: i64) = xs[i]", Flags("cuda"))
    names["xs"].pending[:] = names["xs"].array[:] = 0
    assert consume(names["ys"]).tolist() == [5, 6, 7, 8] and names["at"](0) == 4
    assert session.run("f32.sum ys + at 0", Flags("cpu")).value == 30
