"""The CUDA runtime with NVIDIA's real compilers, and a mock of the driver."""

import ctypes
from importlib import metadata
from types import SimpleNamespace

import pytest

from arrc import driver
from arrc.codegen.gpu.nvvm import Cuda
from arrc.diagnostics import BackendError, RunError
from arrc.runtime import cuda_driver
from arrkernel import command

ILLEGAL_ADDRESS, OUT_OF_MEMORY = 700, 2


class Driver:
    """Records calls. Once `sticky` is set, they all fail with it."""

    def __init__(self, version=13_000, capability=90):
        self.version, self.capability, self.sticky, self.calls = version, capability, 0, {}

    def __getitem__(self, name):
        return ctypes.c_void_p(1)

    def __getattr__(self, name):
        return lambda *args: self.calls.update({name: args}) or self.sticky

    def cuDriverGetVersion(self, version):
        version._obj.value = self.version

    def cuDeviceGetAttribute(self, value, attribute, device):
        value._obj.value = divmod(self.capability, 10)[attribute - 75]

    def cuCtxGetStreamPriorityRange(self, least, greatest):
        greatest._obj.value = -5

    def cuStreamCreateWithPriority(self, stream, flags, priority):
        stream._obj.value, self.created = 77, (flags.value, priority.value)

    def cuGetErrorName(self, code, name):
        name._obj.value = {ILLEGAL_ADDRESS: b"CUDA_ERROR_ILLEGAL_ADDRESS"}.get(code)


@pytest.fixture
def cuda():
    return pytest.importorskip("arrc.runtime.cuda")


@pytest.fixture
def start(cuda, monkeypatch):
    """Starts a `Gpu` on a mock driver, in a mock of Numba's context."""

    def start(library):
        def memalloc(size):
            if error := library.sticky or OUT_OF_MEMORY * (size > 1 << 20):
                raise cuda.CudaAPIError(error, "cuMemAlloc")
            return SimpleNamespace(device_pointer_value=4096)

        status = ctypes.create_string_buffer(1024)
        capability = divmod(library.capability, 10)
        context = SimpleNamespace(
            device=SimpleNamespace(compute_capability=capability, id=0, MULTIPROCESSOR_COUNT=2),
            memalloc=memalloc,
            memhostalloc=lambda *_, **__: SimpleNamespace(
                host_pointer=ctypes.addressof(status), owner=status
            ),
            get_memory_info=lambda: SimpleNamespace(total=1 << 30),
        )
        monkeypatch.setattr(cuda.cuda, "current_context", lambda: context)
        return cuda.Gpu(library)

    return start


def kernel(*lines):
    machine = Cuda(module := Cuda.new_module(), "kernel")
    for line in lines:
        machine.code.line(line)
    machine.end()
    return module


def test_a_card_newer_than_the_toolkit_gets_ptx(cuda):
    assert bytes(cuda.Target(75).build(kernel()).code).startswith(b"\x7fELF")
    target = cuda.Target(990)
    assert target.architecture >= 120
    assert f".target sm_{target.architecture}\n".encode() in target.build(kernel()).code


def test_an_assembler_older_than_the_compiler_leaves_ptx_to_the_driver(cuda, monkeypatch):
    ptx = cuda.ptx
    monkeypatch.setattr(cuda, "ptx", lambda *args: ptx(*args).replace(".version ", ".version 9"))
    assert b".entry kernel" in cuda.Target(75).build(kernel()).code


def test_the_cache_tells_toolkits_apart(cuda, monkeypatch):
    keys, ptx = [], cuda.ptx
    monkeypatch.setattr(cuda, "cached", lambda key, build: keys.append(key) or build())
    for release in ("release 1", "release 1", "release 2"):
        monkeypatch.setattr(cuda, "ptx", lambda *a, r=release: ptx(*a).replace("release 1", r))
        cuda.Target(90).build(kernel())
    assert keys[0] == keys[1] != keys[2]


def test_toolchain_errors_show_the_log(cuda):
    with pytest.raises(BackendError, match=r"compute_120(.|\n)*undefined value '%missing'"):
        cuda.ptx(kernel("%sum = add i32 %missing, 1"), 120)
    with pytest.raises(BackendError, match=r"sm_90(.|\n)*nonsense"):
        cuda.Target(90).build(kernel('call void asm sideeffect "nonsense.u32;", ""()'))


def test_old_cards_and_drivers_are_named(cuda, start, monkeypatch):
    with pytest.raises(BackendError, match=r"6\.1, is too old; the least is 7\.0"):
        start(Driver(capability=61))
    with pytest.raises(BackendError, match=r"driver is for CUDA 11, .*update it"):
        start(Driver(version=11_080))
    monkeypatch.setattr(cuda, "_nvvm_knows", lambda architecture: architecture >= 75)
    with pytest.raises(BackendError, match=r"7\.0, is too old .*`cuda12` extra"):
        start(Driver(capability=70))
    monkeypatch.setattr(cuda.nvjitlink, "version", lambda: (13, 0))
    with pytest.raises(BackendError, match=r"CUDA 12, not 13; .*`cuda12` extra"):
        start(Driver(version=12_040))


def test_a_sticky_error_is_not_a_lack_of_memory(start):
    gpu = start(library := Driver())
    with pytest.raises(MemoryError):
        gpu.pool.take(1 << 21)
    assert gpu.describe_error(ILLEGAL_ADDRESS) == "CUDA_ERROR_ILLEGAL_ADDRESS"
    library.sticky = ILLEGAL_ADDRESS
    for use in (gpu.pool.take, gpu.locate):
        with pytest.raises(RunError, match=r"CUDA_ERROR_ILLEGAL_ADDRESS.* Python restarts"):
            use(1 << 21)


def test_a_cancellation_has_the_highest_priority_and_waits_for_no_stream(start):
    start(library := Driver()).cancel(4096)
    assert library.created == (1, -5)
    assert library.calls["cuMemsetD8Async"][-1].value == 77


@pytest.mark.parametrize(
    "version, capability, installed, extra",
    [
        (13_000, 90, {}, "cuda13"),
        (12_080, 90, {}, "cuda12"),
        (13_000, 70, {}, "cuda12"),
        (13_000, 120, {"cuda-bindings": "13.0.3"}, "cuda13"),
        (13_000, 75, {"cuda-bindings": "12.9.4"}, "cuda12"),
        (13_000, 75, {"nvidia-cuda-runtime-cu12": "12.6.77"}, "cuda12"),
        (12_040, 75, {"cuda-bindings": "13.0.3"}, "cuda12"),
    ],
)
def test_the_extra_suits_driver_card_and_packages(
    version, capability, installed, extra, monkeypatch
):
    def version_of(package):
        if package not in installed:
            raise metadata.PackageNotFoundError(package)
        return installed[package]

    monkeypatch.setattr(metadata, "version", version_of)
    assert cuda_driver.needed_extra(Driver(version, capability)) == extra


def test_doctor_names_the_extra(monkeypatch, capsys):
    monkeypatch.setattr(cuda_driver, "library", lambda: Driver(version=12_040))
    monkeypatch.setattr(driver, "backend_problem", lambda name: None)
    monkeypatch.setattr(driver, "resolve_backend", lambda name: "cuda")
    assert command.main(["doctor"]) == 0
    assert "arrkernel[cuda12]" in capsys.readouterr().out
