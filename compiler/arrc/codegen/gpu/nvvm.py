"""The kernel primitives on CUDA, in the dialect of LLVM that NVIDIA's compiler reads."""

from __future__ import annotations

from arrc.codegen.gpu.machine import Machine
from arrc.codegen.gpu.tuning import BLOCK, PAUSE_NANOSECONDS, WARP
from arrc.codegen.llvm import DOUBLE, FLOAT, INT, POINTER, VOID, Listing, Module, Value
from arrc.codegen.scalars import Scalars
from arrc.ir import prims

_SHARED = "[0 x i8] addrspace(3)*"
_APPROXIMATE = {
    prims.DIV: '"div.full.f32 $0, $1, $2;", "=f,f,f"',
    prims.SQRT: '"sqrt.approx.f32 $0, $1;", "=f,f"',
}


def _ptx_float(value: Value) -> tuple[str, str]:
    """A float's type in PTX, and the letter for its register in inline assembly."""
    return ("f64", "d") if value.type == DOUBLE else ("f32", "f")


class CudaScalars(Scalars):
    def library(self, name: str, *args: Value) -> Value:
        type = args[0].type
        return self.code.call(f"__nv_{name}{'f' * (type == FLOAT)}", type, *args)

    def relaxed(self, prim: prims.Prim, a: Value, *others: Value) -> Value:
        """Only floats have approximate instructions, which NVVM does not choose by itself."""
        if a.type == FLOAT and prim in _APPROXIMATE:
            operands = ", ".join(map(str, (a, *others)))
            return self.code.emit(FLOAT, f"call float asm {_APPROXIMATE[prim]}({operands})")
        return self.library("sqrt", a) if prim is prims.SQRT else super().relaxed(prim, a, *others)

    def from_half(self, raw: Value) -> Value:
        return self.code.emit(FLOAT, f'call float asm "cvt.f32.f16 $0, $1;", "=f,h"({raw})')

    def to_half(self, value: Value) -> Value:
        source, register = _ptx_float(value)
        instruction = f'"cvt.rn.f16.{source} $0, $1;", "=h,{register}"'
        return self.code.emit("i16", f"call i16 asm {instruction}({value})")


class Cuda(Machine):
    scalars = CudaScalars

    def __init__(self, module: Module, name: str) -> None:
        self.code = module.define(name, VOID, [])

    @staticmethod
    def new_module() -> Module:
        return Module(typed_pointers=True)

    def _call(self, name: str, result: str, *args: Value) -> Value:
        return self.code.call(f"llvm.nvvm.{name}", result, *args)

    def parameter(self, type: str) -> Value:
        self.code.params.append(Value(type, f"%p{len(self.code.params)}", self.code))
        return self.code.params[-1]

    def thread_index(self) -> Value:
        return self._call("read.ptx.sreg.tid.x", INT)

    def block_index(self) -> Value:
        return self._call("read.ptx.sreg.ctaid.x", INT)

    def block_count(self) -> Value:
        return self._call("read.ptx.sreg.nctaid.x", INT)

    def shared_memory(self) -> Value:
        declaration = "@shared = external addrspace(3) global [0 x i8], align 16"
        self.code.module.declarations["shared"] = declaration
        generic = self.code.cast("addrspacecast", Value(_SHARED, "@shared"), "[0 x i8]*")
        return self.code.cast("bitcast", generic, POINTER)

    def barrier(self) -> None:
        self._call("barrier0", VOID)

    def any_in_block(self, condition: Value) -> Value:
        return self._call("barrier0.or", INT, self.code.resize(condition, INT)).ne(0)

    def sync_warp(self, mask: Value) -> None:
        self._call("bar.warp.sync", VOID, mask)

    def shuffle(self, mask: Value, word: Value, lane: Value) -> Value:
        by_index, last_lane = mask.coerce(0), mask.coerce(WARP - 1)
        pair = self._call("shfl.sync.i32", "{i32, i1}", mask, by_index, word, lane, last_lane)
        return self.code.field(pair, 0, INT)

    def ballot(self, mask: Value, condition: Value) -> Value:
        pair = self._call("vote.sync", "{i32, i1}", mask, mask.coerce(3), condition)
        return self.code.field(pair, 0, INT)

    def add_float(self, pointer: Value, value: Value) -> None:
        """In assembly, since CUDA 12's NVVM refuses its own intrinsic from compute_100 on."""
        type, register = _ptx_float(value)
        instruction = f'"atom.add.{type} $0, [$1], $2;", "={register},l,{register},~{{memory}}"'
        call = f"call {value.type} asm sideeffect {instruction}({pointer}, {value})"
        self.code.emit(value.type, call)

    def fence(self) -> None:
        self._call("membar.gl", VOID)

    def pause(self) -> None:
        self.code.line(f'call void asm sideeffect "nanosleep.u32 {PAUSE_NANOSECONDS};", ""()')

    def end(self, resident_blocks: int = 1) -> None:
        code, declarations = self.code, self.code.module.declarations
        code.ret()
        kernel = f"void ({', '.join(param.type for param in code.params)})* @{code.name}"
        bounds = f', !"minctasm", i32 {resident_blocks}' * (resident_blocks > 1)
        note = f"!{10 + len(declarations)}"
        declarations[note] = (
            f'{note} = !{{{kernel}, !"kernel", i32 1, !"maxntidx", i32 {BLOCK}{bounds}}}\n'
            f"!nvvm.annotations = !{{{note}}}"
        )


def nvvm_text(module: Module | Listing, layout: str, version: tuple[int, ...]) -> str:
    """The module's text, with what names its target and its dialect."""
    return (
        f'target triple = "nvptx64-nvidia-cuda"\ntarget datalayout = "{layout}"\n{module}'
        f"!0 = !{{{', '.join(f'i32 {part}' for part in version)}}}\n!nvvmir.version = !{{!0}}\n"
    )
