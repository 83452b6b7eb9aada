"""What NVIDIA's compiler makes of the kernels. None of this needs a GPU."""

import re

import pytest

from arrc.codegen.gpu.nvvm import Cuda
from arrc.codegen.llvm import DOUBLE, FLOAT, INT, POINTER, WORD
from arrc.ir.prims import ALL, BITCAST, CONVERT, NUMBERS, PRIMS
from arrc.translate import translations
from codegen.gpu.staged import KERNELS, YARDSTICK, entries

cuda = pytest.importorskip("arrc.runtime.cuda")

# NVVM has one LLVM for cards before Blackwell and another for the rest, and they accept other IR.
DIALECTS = [75, 120]


def ptx(function, architecture=90):
    return cuda.ptx(translations(function, "cuda")[0].device, architecture)


@pytest.mark.parametrize("architecture", [75, 90, 120])
@pytest.mark.parametrize("name", entries(YARDSTICK))
def test_builds_without_spills_or_needless_doubles(name, architecture):
    text = ptx(entries(YARDSTICK)[name], architecture)
    cubin, report = cuda.assemble(text, architecture)
    assert cubin.startswith(b"\x7fELF")
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}
    assert (".f64" in text) == (name == "conjugate_gradient")


@pytest.mark.parametrize(
    "name, architecture",
    [
        ("column_scans", 90),
        ("torus", 75),
        ("pairs_composed", 120),
        ("ragged_composed", 90),
    ],
)
def test_tiles_and_second_versions_build_without_spills(name, architecture):
    text = ptx(entries(KERNELS)[name], architecture)
    report = cuda.assemble(text, architecture)[1]
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}
    assert "ld.shared" in text and not re.search(r"\s(ld|st)\.[ubf]\d", text)


@pytest.mark.parametrize("architecture", DIALECTS)
@pytest.mark.parametrize(
    "name, instructions",
    [
        ("axpy", ["ld.global.v[24]", "st.global.v[24]"]),
        ("total", ["shfl.sync"]),
        ("counts", ["atom.*shared.add", "atom.*global.add"]),
        ("weights", ["atom.add.f32", "atom.add.f64"]),
        ("byte_sums", ["atom.*shared.cas"]),
        ("first_seen", ["atom.*shared.exch", "atom.*global.exch"]),
        ("product", ["ld.shared.v[24]", "fma.rn.f32"]),
        ("halves", ["cvt.rn.f16.f32"]),
        ("triangles", ["bar.warp.sync"]),
    ],
)
def test_uses(name, instructions, architecture):
    text = ptx(entries(KERNELS)[name], architecture)
    assert [each for each in instructions if not re.search(each, text)] == []
    assert cuda.assemble(text, architecture)[0]


@pytest.mark.parametrize("architecture", DIALECTS)
def test_every_scalar_primitive_and_integer_atomic_builds(architecture):
    machine = Cuda(module := Cuda.new_module(), "scalars")
    code, pointer = machine.code, machine.parameter(POINTER)
    scalars = machine.scalars(code)
    for prim in PRIMS.values():
        for t in prim.domain:
            args = [scalars.load(param or t, pointer, volatile=True) for param in prim.params]
            results = {CONVERT: ALL, BITCAST: [other for other in NUMBERS if other.size == t.size]}
            for result in results.get(prim, [prim.result or t]):
                scalars.store(scalars.apply(prim, t, result, args), result, pointer, volatile=True)
    for name in ("add", "and", "or", "xor", "min", "max", "umin", "umax", "xchg"):
        for type in (INT, WORD):
            code.atomic(name, pointer, code.constant(type, 1))
    machine.end()
    assert cuda.assemble(cuda.ptx(module, architecture), architecture)[0].startswith(b"\x7fELF")


# The emulator cannot see a mistake in these, so each is held to its instruction.
PRIMITIVES = {
    r"mov\.u32\s+%r\d+, %tid\.x": lambda m, p, x: m.thread_index(),
    r"mov\.u32\s+%r\d+, %ctaid\.x": lambda m, p, x: m.block_index(),
    r"mov\.u32\s+%r\d+, %nctaid\.x": lambda m, p, x: m.block_count(),
    r"ld\.shared\.[ub]32": lambda m, p, x: m.code.load(INT, m.shared_memory()),
    r"bar\.sync\s+0": lambda m, p, x: m.barrier(),
    r"bar\.red\.or\.pred": lambda m, p, x: m.any_in_block(x > 0),
    r"bar\.warp\.sync\s+7": lambda m, p, x: m.sync_warp(x.coerce(7)),
    r"shfl\.sync\.idx\.b32": lambda m, p, x: m.shuffle(x.coerce(7), x, x.coerce(2)),
    r"vote\.sync\.ballot\.b32": lambda m, p, x: m.ballot(x.coerce(7), x > 0),
    r"atom\.add\.f32": lambda m, p, x: m.add_float(p, m.code.constant(FLOAT, 1)),
    r"atom\.add\.f64": lambda m, p, x: m.add_float(p, m.code.constant(DOUBLE, 1)),
    r"membar\.gl": lambda m, p, x: m.fence(),
    r"nanosleep": lambda m, p, x: m.pause(),
}


@pytest.mark.parametrize("architecture", [75, 86, 90, 100, 120])
@pytest.mark.parametrize("instruction", PRIMITIVES)
def test_primitive(instruction, architecture):
    module = Cuda.new_module()
    machine = Cuda(module, "primitive")
    pointer = machine.parameter(POINTER)
    result = PRIMITIVES[instruction](machine, pointer, machine.parameter(INT))
    if result is not None:
        machine.code.store(machine.code.resize(result, INT), pointer)
    machine.end()
    text = cuda.ptx(module, architecture)
    assert re.search(instruction, text) and cuda.assemble(text, architecture)[0]
