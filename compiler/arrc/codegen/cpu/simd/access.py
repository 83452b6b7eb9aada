"""Loads and stores by all lanes at once: of a whole vector where addresses are consecutive."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from arrc.codegen.cpu.simd.lanes import Lanes, LaneValue, Ramp, is_uniform, numbers, shuffle
from arrc.codegen.cpu.target import target
from arrc.codegen.llvm import INT, POINTER, VOID, WORD, Code, Value, bits, mangled, split, vector
from arrc.codegen.scalars import memory_type
from arrc.codegen.strided import View


@dataclass(frozen=True, slots=True)
class LaneView(View):
    """An array for each lane, `offsets` elements further on than `data` says.

    A `private` array is one that the lanes have made. They interleave their elements in it.
    """

    offsets: LaneValue
    private: bool = False

    @property
    def is_adjacent(self) -> bool:
        return isinstance(self.offsets, Ramp) and self.offsets.step.known == 1


def lane_view(view: View, offsets: LaneValue, private: bool = False) -> LaneView:
    return LaneView(
        view.element, view.handle, view.data, view.shape, view.strides, offsets, private
    )


def load(lanes: Lanes, element: LaneView, likely_consecutive: bool) -> Value:
    """Each lane's element, in its memory form. Inactive lanes touch nothing, and get anything."""
    code, offsets, type = lanes.code, element.offsets, memory_type(element.element)
    whole = vector(type, lanes.count)
    if isinstance(offsets, Value):
        if not likely_consecutive:
            return _gather(lanes, element, offsets)
        first, result = code.extract(offsets, 0), code.empty_slot(whole)
        apart = offsets.ne(numbers(code, WORD, range(lanes.count)) + first)
        with code.either(lanes.where(apart).any()) as otherwise:
            result.set(_load_one_by_one(lanes, element))
            otherwise()
            row = lane_view(element, Ramp(first, code.word(1)))
            result.set(load(lanes, row, False))
        return result.get()

    start = code.offset(element.data, offsets.base, type)
    if offsets.step.known == 1 and element.private:
        return code.load(whole, start)
    if offsets.step.known == 1 and _can_mask(lanes, type):
        name, nothing = f"llvm.masked.load.{mangled(whole)}.p0", code.constant(whole, 0)
        return code.call(name, whole, start, _alignment(lanes, type), lanes.active(), nothing)

    def all_lanes() -> Value:
        if offsets.step.known == 1:
            return code.load(whole, start)
        if offsets.step.known == -1:
            backwards = code.load(whole, code.offset(start, 1 - lanes.count, type))
            return shuffle(code, range(lanes.count)[::-1], backwards)
        return code.pack([code.load(type, cell) for cell in _cells(lanes, start, offsets, type)])

    if lanes.mask is None:
        return all_lanes()
    result = code.empty_slot(whole)
    _by_mask(
        lanes, lambda: result.set(all_lanes()), lambda: result.set(_load_one_by_one(lanes, element))
    )
    return result.get()


def store(lanes: Lanes, element: LaneView, value: Value, streams: Value | None) -> None:
    """Writes each active lane's value, in its memory form: past the cache if `streams` holds."""
    code, offsets, type = lanes.code, element.offsets, split(value.type)[0]

    def one_by_one() -> None:
        with lanes.each([offsets, value]) as (_, (offset, scalar)):
            code.store(scalar, code.offset(element.data, offset, type))

    if isinstance(offsets, Value):
        one_by_one()
        return
    start = code.offset(element.data, offsets.base, type)

    def strided(ramp: Ramp = offsets) -> None:
        for lane, cell in enumerate(_cells(lanes, start, ramp, type)):
            code.store(code.extract(value, lane), cell)

    def masked() -> None:
        name = f"llvm.masked.store.{mangled(value.type)}.p0"
        code.call(name, VOID, value, start, _alignment(lanes, type), lanes.active())

    if offsets.step.known != 1 and lanes.mask is None:
        strided()
    elif offsets.step.known != 1:
        _by_mask(lanes, strided, one_by_one)
    elif lanes.mask is None and streams is not None:
        _stream(code, value, start, streams)
    elif element.private:
        whole = value if lanes.mask is None else lanes.blend(value, code.load(value.type, start))
        # Unless it is volatile, LLVM turns a store of a selection into a masked store.
        code.store(whole, start, volatile=not target().has_mask_registers)
    elif lanes.mask is None:
        code.store(value, start)
    elif target().has_mask_registers:
        masked()
    else:
        # A masked store is several times slower than a plain one on some processors.
        partly = masked if _can_mask(lanes, type) else one_by_one
        _by_mask(lanes, lambda: code.store(value, start), partly)


def _stream(code: Code, value: Value, start: Value, wanted: Value) -> None:
    """A plain store first fetches the memory that it is about to overwrite."""
    alignment = min(value.lanes * bits(value.type), target().vector_bits) // 8
    is_aligned = (code.cast("ptrtoint", start, WORD) & alignment - 1).eq(0)
    with code.either(wanted & is_aligned) as otherwise:
        code.line(f"store {value}, {start}, align {alignment}, !nontemporal !{{i32 1}}")
        otherwise()
        code.store(value, start)


def displaced(lanes: Lanes, offsets: LaneValue, position: LaneValue, stride: Value) -> LaneValue:
    """`offsets + position * stride`, as a ramp if both are ramps or uniform."""
    old, new = as_ramp(offsets), as_ramp(position)
    if old and new:
        return Ramp(old.base + new.base * stride, old.step + new.step * stride)
    return lanes.vector(position) * stride + lanes.vector(offsets)


def as_ramp(value: LaneValue) -> Ramp | None:
    if isinstance(value, Ramp):
        return value
    return Ramp(value, value.coerce(0)) if is_uniform(value) else None


def _by_mask(lanes: Lanes, all_lanes: Callable[[], None], some_lanes: Callable[[], None]) -> None:
    with lanes.code.either(lanes.all()) as otherwise:
        all_lanes()
        otherwise()
        some_lanes()


def _can_mask(lanes: Lanes, type: str) -> bool:
    return lanes.mask is not None and bits(type) >= target().masked_from


def _alignment(lanes: Lanes, type: str) -> Value:
    return lanes.code.constant(INT, bits(type) // 8)


def _cells(lanes: Lanes, start: Value, offsets: Ramp, type: str) -> list[Value]:
    cells = [start]
    while len(cells) < lanes.count:
        cells.append(lanes.code.offset(cells[-1], offsets.step, type))
    return cells


def _load_one_by_one(lanes: Lanes, element: LaneView) -> Value:
    code, type = lanes.code, memory_type(element.element)

    def one(offset: Value) -> list[Value]:
        return [code.load(type, code.offset(element.data, offset, type))]

    nothing = code.constant(vector(type, lanes.count), 0)
    return lanes.one_by_one(one, [element.offsets], [nothing])[0]


def _gather(lanes: Lanes, element: LaneView, offsets: Value) -> Value:
    code, type = lanes.code, memory_type(element.element)
    whole, cells = vector(type, lanes.count), code.offset(element.data, offsets, type)
    active = lanes.active()
    if lanes.mask is not None and not target().has_mask_registers:
        # LLVM would branch on every lane. Inactive ones read something harmless instead.
        cells = code.select(active, cells, code.splat(code.stack(8), lanes.count))
        active = active.coerce(1)
    name = f"llvm.masked.gather.{mangled(whole)}.{mangled(vector(POINTER, lanes.count))}"
    return code.call(name, whole, cells, _alignment(lanes, type), active, code.constant(whole, 0))
