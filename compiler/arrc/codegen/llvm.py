"""Writes LLVM IR as text, in the subset that both llvmlite's LLVM and NVIDIA's older one read.

`Value`s have Python's operators, so that address arithmetic reads as arithmetic. Control flow is
structured, and what changes in a loop lives in a `Slot`, which LLVM turns into a register.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

BIT, BYTE, INT, WORD, FLOAT, DOUBLE, VOID = "i1", "i8", "i32", "i64", "float", "double", "void"
POINTER = "i8*"


def vector(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


@cache
def split(type: str) -> tuple[str, int]:
    """A type's element and its number of lanes."""
    if type[0] != "<":
        return type, 1
    lanes, _, element = type[1:-1].partition(" x ")
    return element, int(lanes)


@cache
def bits(type: str) -> int:
    """The width of one lane."""
    element = split(type)[0]
    return {"half": 16, FLOAT: 32, DOUBLE: 64, POINTER: 64}.get(element) or int(element[1:])


def mangled(type: str) -> str:
    """A type as the names of overloaded intrinsics spell it."""
    element, lanes = split(type)
    name = {FLOAT: "f32", DOUBLE: "f64", POINTER: "p0"}.get(element, element)
    return name if lanes == 1 else f"v{lanes}{name}"


Operand: TypeAlias = "Value | int | float"


class Value:
    """An SSA value or a constant; `known` is the value of an integer constant.

    Comparisons are signed or ordered. `//`, `%` and `>>` are for what is not negative. On floats,
    `+`, `-` and `*` may be contracted to fused multiply-adds.
    """

    __slots__ = ("code", "known", "ref", "type")

    def __init__(self, type: str, ref: str, code: Code | None = None, known: int | None = None):
        self.type, self.ref, self.code, self.known = type, ref, code, known

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth at compile time")

    @property
    def lanes(self) -> int:
        return split(self.type)[1]

    @property
    def is_float(self) -> bool:
        return split(self.type)[0] in (FLOAT, DOUBLE)

    def like(self, element: str) -> str:
        """The type with as many lanes as this value."""
        return vector(element, self.lanes)

    def coerce(self, other: Operand) -> Value:
        """A Python number as a constant of this value's type, or a scalar spread over its lanes."""
        if not isinstance(other, Value):
            return constant(self.type, other, self.code)
        if other.lanes < self.lanes:
            return _writer(self, other).splat(other, self.lanes)
        return other

    def _binary(self, other: Operand, on_integers: str, on_floats: str = "") -> Value:
        right = self.coerce(other)
        left = right.coerce(self)
        if left.is_float:
            return _writer(left, right).binary(on_floats, left, right)
        fold, identity = _FOLDS[on_integers]
        if left.known is not None and right.known is not None and fold:
            return constant(left.type, fold(left.known, right.known), left.code or right.code)
        if identity is not None and right.known == identity:
            return left
        if identity is not None and left.known == identity and on_integers in ("add", "mul", "or"):
            return right
        return _writer(left, right).binary(on_integers, left, right)

    def _compare(self, other: Operand, on_integers: str, on_floats: str) -> Value:
        right = self.coerce(other)
        left = right.coerce(self)
        return _writer(left, right).compare(
            on_floats if left.is_float else on_integers, left, right
        )

    def __add__(self, other: Operand) -> Value:
        return self._binary(other, "add", "fadd contract")

    def __sub__(self, other: Operand) -> Value:
        return self._binary(other, "sub", "fsub contract")

    def __rsub__(self, other: Operand) -> Value:
        return self.coerce(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self._binary(other, "mul", "fmul contract")

    def __truediv__(self, other: Operand) -> Value:
        return self._binary(other, "", "fdiv")

    def __floordiv__(self, other: Operand) -> Value:
        return self._binary(other, "udiv")

    def __mod__(self, other: Operand) -> Value:
        return self._binary(other, "urem")

    def __and__(self, other: Operand) -> Value:
        return self._binary(other, "and")

    def __or__(self, other: Operand) -> Value:
        return self._binary(other, "or")

    def __xor__(self, other: Operand) -> Value:
        return self._binary(other, "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self._binary(other, "shl")

    def __rshift__(self, other: Operand) -> Value:
        return self._binary(other, "lshr")

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return (-0.0 if self.is_float else 0) - self

    def __lt__(self, other: Operand) -> Value:
        return self._compare(other, "slt", "olt")

    def __le__(self, other: Operand) -> Value:
        return self._compare(other, "sle", "ole")

    def __gt__(self, other: Operand) -> Value:
        return self._compare(other, "sgt", "ogt")

    def __ge__(self, other: Operand) -> Value:
        return self._compare(other, "sge", "oge")

    def eq(self, other: Operand) -> Value:
        return self._compare(other, "eq", "oeq")

    def ne(self, other: Operand) -> Value:
        return self._compare(other, "ne", "une")

    def below(self, other: Operand) -> Value:
        """Unsigned less-than: `0 <= self < other` in one test."""
        return self._compare(other, "ult", "")

    __radd__, __rmul__ = __add__, __mul__


# For each instruction: how it folds, and the right operand that changes nothing.
_FOLDS: dict[str, tuple[Callable[[int, int], int] | None, int | None]] = {
    "add": (operator.add, 0),
    "sub": (operator.sub, 0),
    "mul": (operator.mul, 1),
    "and": (operator.and_, None),
    "or": (operator.or_, 0),
    "xor": (operator.xor, 0),
    "udiv": (None, 1),
    "urem": (None, None),
    "shl": (None, 0),
    "lshr": (None, 0),
}


def _writer(left: Value, right: Value) -> Code:
    code = left.code or right.code
    assert code, "one operand must come from a function"
    return code


def constant(type: str, value: float, code: Code | None = None) -> Value:
    element, lanes = split(type)
    known = None
    if element in (FLOAT, DOUBLE):
        if element == FLOAT:
            (value,) = struct.unpack("f", struct.pack("f", value))
        ref = "0x" + struct.pack(">d", value).hex()
    elif element == POINTER:
        ref = "null"
    else:
        half = 0 if element == BIT else 1 << bits(element) - 1
        known = (int(value) + half) % (1 << bits(element)) - half
        ref = str(known)
    return Value(type, ref if lanes == 1 else f"splat ({element} {ref})", code, known)


@dataclass(frozen=True, slots=True)
class Listing:
    """A finished module: its text, the names that it needs, and the functions that it offers."""

    text: str
    imports: frozenset[str]
    exports: tuple[str, ...]

    def __str__(self) -> str:
        return self.text


class Module:
    """Functions and declarations. With `typed_pointers`, every access casts its pointer."""

    def __init__(self, typed_pointers: bool = False) -> None:
        self.typed_pointers = typed_pointers
        self.declarations: dict[str, str] = {}
        self.functions: dict[str, Code] = {}

    def define(
        self, name: str, result: str, params: Sequence[str], linkage: str = "", attributes: str = ""
    ) -> Code:
        code = self.functions[name] = Code(self, name, result, params, linkage, attributes)
        return code

    def listing(self) -> Listing:
        exports = tuple(name for name, code in self.functions.items() if not code.linkage)
        return Listing(str(self), frozenset(self.declarations.keys() - self.functions), exports)

    def __str__(self) -> str:
        declared = (text for name, text in self.declarations.items() if name not in self.functions)
        return "\n".join([*declared, *map(str, self.functions.values())]) + "\n"


@dataclass(frozen=True, slots=True)
class Slot:
    """A mutable variable."""

    code: Code
    type: str
    ref: str

    def get(self) -> Value:
        return self.code.emit(self.type, f"load {self.type}, {self.type}* {self.ref}")

    def set(self, value: Operand) -> None:
        self.code.line(f"store {self.code.operand(value, self.type)}, {self.type}* {self.ref}")


class Code:
    """One function, written from top to bottom."""

    def __init__(
        self,
        module: Module,
        name: str,
        result: str,
        params: Sequence[str],
        linkage: str,
        attributes: str,
    ) -> None:
        self.module, self.name, self.result = module, name, result
        self.params = [Value(type, f"%p{k}", self) for k, type in enumerate(params)]
        self.linkage, self.attributes = linkage, attributes
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self._open = True

    def __str__(self) -> str:
        params = ", ".join(map(str, self.params))
        head = f"define {self.linkage} {self.result} @{self.name}({params}) {self.attributes} {{"
        end = ["  unreachable"] if self._open else []
        return "\n".join(["", head, "entry:", *self._allocas, *self._lines, *end, "}"])

    @property
    def address(self) -> Value:
        return Value(POINTER, f"@{self.name}", self)

    # Instructions

    def line(self, text: str) -> None:
        if not self._open:
            self.place(self.label())
        self._lines.append("  " + text)

    def emit(self, type: str, text: str) -> Value:
        self._names += 1
        name = f"%v{self._names}"
        self.line(f"{name} = {text}")
        return Value(type, name, self)

    def constant(self, type: str, value: float) -> Value:
        return constant(type, value, self)

    def word(self, value: int) -> Value:
        return constant(WORD, value, self)

    def operand(self, value: Operand, type: str = WORD) -> Value:
        return value if isinstance(value, Value) else constant(type, value, self)

    def binary(self, instruction: str, left: Value, right: Operand) -> Value:
        return self.emit(left.type, f"{instruction} {left}, {left.coerce(right).ref}")

    def compare(self, predicate: str, left: Value, right: Operand) -> Value:
        instruction = "fcmp" if left.is_float else "icmp"
        text = f"{instruction} {predicate} {left}, {left.coerce(right).ref}"
        return self.emit(left.like(BIT), text)

    def select(self, condition: Value, then: Operand, otherwise: Operand) -> Value:
        if not isinstance(then, Value):
            then = self.operand(then, otherwise.type if isinstance(otherwise, Value) else WORD)
        otherwise = condition.coerce(then.coerce(otherwise))
        then = otherwise.coerce(then)
        return self.emit(then.type, f"select {condition}, {then}, {otherwise}")

    def min(self, left: Value, right: Operand) -> Value:
        return self.select(left < right, left, right)

    def power_of_two_within(self, word: Value) -> Value:
        """The largest that does not exceed a positive word."""
        return self.word(1) << 63 - self.call("llvm.ctlz.i64", WORD, word, self.constant(BIT, 0))

    def max(self, left: Value, right: Operand) -> Value:
        return self.select(left > right, left, right)

    def cast(self, instruction: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.emit(type, f"{instruction} {value} to {type}")

    def resize(self, value: Value, element: str, signed: bool = False) -> Value:
        """An integer at another width."""
        widen = "sext" if signed else "zext"
        instruction = "trunc" if bits(element) < bits(value.type) else widen
        return self.cast(instruction, value, value.like(element))

    def call(
        self,
        callee: str | Value,
        result: str,
        *args: Operand,
        attributes: str = "",
        flags: str = "",
    ) -> Value:
        """Calls a function by name, declaring it if need be, or through a pointer."""
        values = [self.operand(arg) for arg in args]
        if isinstance(callee, str) and callee not in self.module.declarations:
            types = ", ".join(value.type for value in values)
            self.module.declarations[callee] = f"declare {result} @{callee}({types}) {attributes}"
        target = f"@{callee}" if isinstance(callee, str) else callee.ref
        text = f"call {flags and f'{flags} '}{result} {target}({', '.join(map(str, values))})"
        if result != VOID:
            return self.emit(result, text)
        self.line(text)
        return Value(VOID, "")

    def field(self, aggregate: Value, number: int, type: str) -> Value:
        return self.emit(type, f"extractvalue {aggregate}, {number}")

    # Vectors

    def splat(self, value: Value, lanes: int) -> Value:
        type = vector(value.type, lanes)
        if lanes == 1:
            return value
        if value.ref[0] != "%":
            return Value(type, f"splat ({value})", self, value.known)
        first = self.insert(Value(type, "undef"), 0, value)
        return self.emit(
            type, f"shufflevector {first}, {type} undef, <{lanes} x i32> zeroinitializer"
        )

    def extract(self, value: Value, lane: Operand) -> Value:
        if value.lanes == 1:
            return value
        return self.emit(split(value.type)[0], f"extractelement {value}, {self.operand(lane, INT)}")

    def insert(self, into: Value, lane: Operand, value: Value) -> Value:
        return self.emit(into.type, f"insertelement {into}, {value}, {self.operand(lane, INT)}")

    def pack(self, values: Sequence[Value]) -> Value:
        if len(values) == 1:
            return values[0]
        packed = Value(vector(values[0].type, len(values)), "undef")
        for lane, value in enumerate(values):
            packed = self.insert(packed, lane, value)
        return packed

    def any(self, mask: Value) -> Value:
        return mask if mask.lanes == 1 else self.cast("bitcast", mask, f"i{mask.lanes}").ne(0)

    # Memory

    def _alloca(self, type: str, alignment: str = "") -> str:
        self._names += 1
        self._allocas.append(f"  %s{self._names} = alloca {type}{alignment}")
        return f"%s{self._names}"

    def slot(self, initial: Operand) -> Slot:
        value = self.operand(initial)
        slot = self.empty_slot(value.type)
        slot.set(value)
        return slot

    def empty_slot(self, type: str) -> Slot:
        return Slot(self, type, self._alloca(type))

    def stack(self, size: int, alignment: int = 16) -> Value:
        """`size` bytes that last as long as the function's call."""
        type = f"[{size} x i8]"
        pointer = Value(type + "*", self._alloca(type, f", align {alignment}"))
        return self.cast("bitcast", pointer, POINTER)

    def typed(self, pointer: Value, type: str) -> Value:
        return self.cast("bitcast", pointer, type + "*") if self.module.typed_pointers else pointer

    def offset(self, pointer: Value, count: Operand, type: str = BYTE) -> Value:
        """The address `count` items of `type` further on."""
        count = self.operand(count)
        if count.known == 0:
            return pointer
        start = self.typed(pointer, type)
        result = count.like(start.type) if count.lanes > 1 else start.type
        moved = self.emit(result, f"getelementptr {type}, {start}, {count}")
        return self.cast("bitcast", moved, POINTER) if self.module.typed_pointers else moved

    def load(self, type: str, pointer: Value, alignment: int = 0, volatile: bool = False) -> Value:
        access = f"{type}, {self.typed(pointer, type)}, align {alignment or bits(type) // 8}"
        return self.emit(type, f"load {'volatile ' * volatile}{access}")

    def store(
        self, value: Operand, pointer: Value, alignment: int = 0, volatile: bool = False
    ) -> None:
        value = self.operand(value)
        alignment = alignment or bits(value.type) // 8
        target = self.typed(pointer, value.type)
        self.line(f"store {'volatile ' * volatile}{value}, {target}, align {alignment}")

    def atomic(
        self, operation: str, pointer: Value, value: Value, order: str = "monotonic"
    ) -> Value:
        """An `atomicrmw`, which gives the old value."""
        target = self.typed(pointer, value.type)
        return self.emit(value.type, f"atomicrmw {operation} {target}, {value} {order}")

    def swap_if(self, pointer: Value, old: Value, new: Value, order: str = "monotonic") -> Value:
        """A compare-and-swap, which gives the value that it found."""
        text = f"cmpxchg {self.typed(pointer, old.type)}, {old}, {new} {order} {order}"
        return self.field(self.emit(f"{{{old.type}, i1}}", text), 0, old.type)

    # Control

    def label(self) -> str:
        self._names += 1
        return f"b{self._names}"

    def place(self, label: str) -> None:
        """Starts the basic block `label`, which the code above falls into."""
        self.jump(label)
        self._lines.append(label + ":")
        self._open = True

    def end_block(self, terminator: str) -> None:
        self.line(terminator)
        self._open = False

    def jump(self, label: str) -> None:
        if self._open:
            self.end_block(f"br label %{label}")

    def branch(self, condition: Value, then: str, otherwise: str, rarely: bool = False) -> None:
        if rarely:
            self.module.declarations["!9"] = '!9 = !{!"branch_weights", i32 1, i32 100000}'
        self.end_block(f"br {condition}, label %{then}, label %{otherwise}{', !prof !9' * rarely}")

    def jump_if(self, condition: Value, label: str, rarely: bool = False) -> None:
        onward = self.label()
        self.branch(condition, label, onward, rarely)
        self.place(onward)

    def ret(self, value: Operand | None = None) -> None:
        self.end_block(f"ret {VOID if value is None else self.operand(value, self.result)}")

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        then, after = self.label(), self.label()
        self.branch(condition, then, after, rarely)
        self.place(then)
        yield
        self.place(after)

    @contextmanager
    def either(self, condition: Value) -> Iterator[Callable[[], None]]:
        """An if with an else, which starts where the yielded function is called."""
        then, otherwise, after = self.label(), self.label(), self.label()

        def start_otherwise() -> None:
            self.jump(after)
            self.place(otherwise)

        self.branch(condition, then, otherwise)
        self.place(then)
        yield start_otherwise
        self.place(after)

    @contextmanager
    def forever(self, unroll: int = 1) -> Iterator[str]:
        """A loop that ends by a jump to the yielded label."""
        top, after = self.label(), self.label()
        self.place(top)
        yield after
        if unroll > 1:
            note = f"!{10 + len(self.module.declarations)}"
            hint = f'!{{!"llvm.loop.unroll.count", i32 {unroll}}}'
            self.module.declarations[note] = f"{note} = distinct !{{{note}, {hint}}}"
            self.end_block(f"br label %{top}, !llvm.loop {note}")
        self.jump(top)
        self.place(after)

    @contextmanager
    def count(
        self, start: Operand, stop: Operand, step: Operand = 1, test: str = "sge", unroll: int = 1
    ) -> Iterator[Value]:
        """A loop over `range(start, stop, step)`; `test` is the comparison that ends it."""
        counter = self.slot(self.operand(start, stop.type if isinstance(stop, Value) else WORD))
        with self.forever(unroll) as done:
            index = counter.get()
            self.jump_if(self.compare(test, index, stop), done)
            yield index
            counter.set(index + step)


def ceil_div(count: Value, size: Value | int) -> Value:
    return (count + (size - 1)) // size
