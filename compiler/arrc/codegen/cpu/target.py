"""What the code generator needs to know of the processor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm


@dataclass(frozen=True, slots=True)
class Target:
    """`masked_from` is the narrowest element, in bits, that can be loaded under a mask."""

    vector_bits: int
    registers: int
    masked_from: int = 128
    has_fma: bool = True
    has_avx2: bool = False
    has_mask_registers: bool = False
    converts_words: bool = False
    is_x86: bool = True

    def lanes(self, bits: int) -> int:
        """How many values of this width a register holds."""
        return self.vector_bits // bits


SSE = Target(128, 16, has_fma=False)
AVX2 = Target(256, 16, masked_from=32, has_avx2=True)
AVX512 = Target(512, 32, 8, has_avx2=True, has_mask_registers=True, converts_words=True)
NEON = Target(128, 32, converts_words=True, is_x86=False)


def target() -> Target:
    return _this_processor()


@cache
def _this_processor() -> Target:
    if not llvm.get_process_triple().startswith("x86"):
        return NEON
    features = llvm.get_host_cpu_features()
    if all(features.get(f"avx512{part}") for part in ("f", "bw", "dq", "vl")):
        return AVX512
    return AVX2 if features.get("avx2") and features.get("fma") else SSE
