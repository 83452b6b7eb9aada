"""Rows that lanes reach through a transposed buffer give what the interpreter gives."""

import numpy as np
import pytest

import arrkernel
from arrc.codegen.cpu import target
from arrc.codegen.cpu.simd.row_buffers import RowBuffer

SWEEP = "(\\r -> loop r = copy r for i < m - 1 do r with [i + 1] = r[i + 1] + r[i])"
BUFFERED = {
    "f32": f"(a: [n][m]f32) = map {SWEEP} a",
    "i64": f"(a: [n][m]i64) = map {SWEEP} a",
    "backwards": f"(a: [n][m]i32) = map {SWEEP} (map reverse (reverse a))",
    "complex": "(a: [n][m]complex128) = map fft a",
    "under a mask": f"""(a: [n][m]i32) =
        map (\\r -> if m > 0 && r[0] > -8 then i32.sum ({SWEEP} r) else 0) a""",
}
UNBUFFERED = {"bytes": f"(a: [n][m]i8) = map {SWEEP} a"}
DTYPES = {"f32": "f4", "i64": "i8", "i32": "i4", "i8": "i1", "complex128": "c16"}


@pytest.mark.parametrize("shape", ["AVX2", "AVX512", "NEON"])
@pytest.mark.parametrize("name", BUFFERED | UNBUFFERED)
def test_agrees_with_the_interpreter(name, shape, monkeypatch):
    processor = getattr(target, shape)
    if processor.has_avx2 and not target.target().has_avx2:
        pytest.skip("needs AVX2")
    monkeypatch.setattr(target, "_this_processor", lambda: processor)
    transfers, transfer = [], RowBuffer.transfer
    monkeypatch.setattr(RowBuffer, "transfer", lambda *args: transfers.append(transfer(*args)))
    text = (BUFFERED | UNBUFFERED)[name]
    source = f'import "/stdlib" entry main [n] [m] {text}'
    compiled, interpreted = (arrkernel.compile(source, b).main for b in ("cpu", "interp"))
    if processor.has_avx2:  # With two lanes, some of these stay scalar.
        assert bool(transfers) == (name in BUFFERED)
    dtype = np.dtype(DTYPES[text.partition("[n][m]")[2].partition(")")[0]])
    for size in [(70, 0), (3, 5), (67, 3), (35, 32), (18, 23)]:
        real, imaginary = np.random.default_rng(0).integers(-9, 10, (2, *size))
        rows = (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)
        np.testing.assert_allclose(compiled(rows), interpreted(rows), rtol=0, atol=1e-9)
