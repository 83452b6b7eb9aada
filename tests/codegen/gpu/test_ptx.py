"""What NVIDIA's compiler makes of the kernels. None of this needs a GPU."""

import re

import pytest

from arrc import driver
from arrc.codegen.gpu.nvvm import Cuda
from arrc.codegen.llvm import DOUBLE, FLOAT, INT, POINTER
from codegen.gpu.staged import KERNELS, YARDSTICK, entries

cuda = pytest.importorskip("arrc.runtime.cuda")


def ptx(function, architecture=90):
    return cuda.ptx(driver.gpu_code(function, "cuda").device_module, architecture)


@pytest.mark.parametrize("architecture", [75, 90, 120])
@pytest.mark.parametrize("name", entries(YARDSTICK))
def test_builds_without_spills_or_needless_doubles(name, architecture):
    text = ptx(entries(YARDSTICK)[name], architecture)
    cubin, report = cuda.assemble(text, architecture)
    assert cubin.startswith(b"\x7fELF")
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}
    assert (".f64" in text) == (name == "conjugate_gradient")


@pytest.mark.parametrize(
    "name, instructions",
    [
        ("axpy", ["ld.global.v4.f32", "st.global.v4.f32"]),
        ("total", ["shfl.sync"]),
        ("counts", ["atom.shared.add", "atom.global.add"]),
        ("byte_sums", ["atom.shared.cas"]),
        ("first_seen", ["atom.shared.exch", "atom.global.exch"]),
        ("product", ["ld.shared.v4.f32", "fma.rn.f32"]),
        ("halves", ["cvt.rn.f16.f32"]),
        ("triangles", ["bar.warp.sync"]),
    ],
)
def test_uses(name, instructions):
    text = ptx(entries(KERNELS)[name])
    assert [each for each in instructions if each not in text] == []
    assert cuda.assemble(text, 90)[0]


# The emulator cannot see a mistake in these, so each is held to its instruction.
PRIMITIVES = {
    r"mov\.u32\s+%r\d+, %tid\.x": lambda m, p, x: m.thread_index(),
    r"mov\.u32\s+%r\d+, %ctaid\.x": lambda m, p, x: m.block_index(),
    r"mov\.u32\s+%r\d+, %nctaid\.x": lambda m, p, x: m.block_count(),
    r"ld\.shared\.u32": lambda m, p, x: m.code.load(INT, m.shared_memory()),
    r"bar\.sync\s+0": lambda m, p, x: m.barrier(),
    r"bar\.red\.or\.pred": lambda m, p, x: m.any_in_block(x > 0),
    r"bar\.warp\.sync\s+7": lambda m, p, x: m.sync_warp(x.coerce(7)),
    r"shfl\.sync\.idx\.b32": lambda m, p, x: m.shuffle(x.coerce(7), x, x.coerce(2)),
    r"vote\.sync\.ballot\.b32": lambda m, p, x: m.ballot(x.coerce(7), x > 0),
    r"atom\.global\.add\.f32": lambda m, p, x: m.add_float(p, m.code.constant(FLOAT, 1)),
    r"atom\.global\.add\.f64": lambda m, p, x: m.add_float(p, m.code.constant(DOUBLE, 1)),
    r"membar\.gl": lambda m, p, x: m.fence(),
    r"nanosleep": lambda m, p, x: m.pause(),
}


@pytest.mark.parametrize("instruction", PRIMITIVES)
def test_primitive(instruction):
    module = Cuda.new_module()
    machine = Cuda(module, "primitive")
    pointer = machine.parameter(POINTER)
    result = PRIMITIVES[instruction](machine, pointer, machine.parameter(INT))
    if result is not None:
        machine.code.store(machine.code.resize(result, INT), pointer)
    machine.end()
    assert re.search(instruction, cuda.ptx(module, 90))
