"""Every way of running a kernel gives what the interpreter gives, on every kind of processor."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import arrkernel
from arrc.codegen.cpu import target, tuning
from arrc.ir.types import Scalar

SOURCE = Path(__file__).with_name("kernels.fut").read_text()
PARAMETERS = {
    name: re.findall(r"\(\w+: ((?:\[\w*\])+)(\w+)\)", head)
    for name, head in re.findall(r"^entry (\w+)(.*?) =", SOURCE, re.MULTILINE)
}

# Lengths by the number of named sizes, around every gang's width.
SIZES = {
    1: [(0,), (1,), (7,), (16,), (45,), (150,)],
    2: [(0, 3), (3, 0), (1, 1), (2, 70), (41, 3), (19, 37)],
    3: [(0, 2, 3), (3, 0, 2), (1, 1, 1), (2, 9, 3), (13, 3, 35), (70, 2, 5)],
}


def arguments(name):
    shapes = [re.findall(r"\[(\w*)\]", shape) for shape, _ in PARAMETERS[name]]
    shapes = [[dim or f"dim{k}" for k, dim in enumerate(shape)] for shape in shapes]
    names = dict.fromkeys(dim for shape in shapes for dim in shape if not dim.isdigit())
    rng = np.random.default_rng(0)
    for lengths in SIZES[len(names)]:
        sizes = dict(zip(names, lengths))
        yield [
            rng.integers(-9, 10, [int(sizes.get(dim, dim)) for dim in shape]).astype(
                Scalar(t).dtype
            )
            for shape, (_, t) in zip(shapes, PARAMETERS[name])
        ]


@cache
def interpreted():
    return arrkernel.compile(SOURCE, backend="interp")


@cache
def cases(name):
    return [(args, interpreted()[name](*args)) for args in arguments(name)]


@pytest.fixture(scope="module", params=["AVX2", "AVX512", "NEON"])
def program(request):
    """Code that is shaped for that processor; LLVM still builds it for this one.

    Chunks are made as small as they can be, so that small arrays have several.
    """
    here, shape = target.target(), getattr(target, request.param)
    if shape.has_avx2 and not here.has_avx2:
        pytest.skip("needs AVX2")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(target, "_this_processor", lambda: shape)
        patch.setattr(tuning, "CHUNK_WORK", 1)
        return arrkernel.compile(SOURCE, backend="cpu")


@pytest.mark.parametrize("name", PARAMETERS)
def test_agrees_with_the_interpreter(program, name, threads):
    for args, expected in cases(name):
        np.testing.assert_equal(program[name](*args), expected, f"{[a.shape for a in args]}")


@pytest.mark.parametrize("shape", [(3, 300), (300, 3), (70, 70)])
def test_extrema_pass_over_nan(compiled_backend, shape):
    source = """def main (rows: [][]f32) =
      (map f32.minimum rows, map f32.maximum (transpose rows), f32.maximum (flatten rows))"""
    rows = np.random.default_rng(0).normal(size=shape).astype("f4")
    rows[rows > 0.5] = rows[0] = np.nan
    lowest = np.fmin.reduce(rows, 1, initial=np.inf)
    highest = np.fmax.reduce(rows, 0, initial=-np.inf)
    found = arrkernel.compile(source, compiled_backend).main(rows)
    np.testing.assert_equal(found, (lowest, highest, highest.max()))
