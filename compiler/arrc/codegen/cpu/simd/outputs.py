"""Vectorised outputs: each collector takes the values of a whole gang of points at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arrc.codegen.cpu import tuning
from arrc.codegen.cpu.schedule.uniformity import Kind, Uniformity
from arrc.codegen.cpu.schedule.work import combines_vectors, is_cheap
from arrc.codegen.cpu.simd.extrema import onto_total
from arrc.codegen.cpu.simd.gang import Gang
from arrc.codegen.cpu.simd.lanes import Lanes, LaneValue, bit_set, numbers, pieces, shuffle
from arrc.codegen.cpu.target import target
from arrc.codegen.emitter import Emitter
from arrc.codegen.llvm import INT, POINTER, WORD, Code, Slot, Value, bits, vector
from arrc.codegen.serial import accept
from arrc.codegen.strided import product
from arrc.ir import nodes as ir
from arrc.ir.types import Var


class Collector:
    """Takes the lanes one by one. `carried` is what the output carries in scalar code."""

    def __init__(
        self,
        thread: Emitter,
        lanes: Lanes,
        uniformity: Uniformity,
        channel: ir.Channel,
        carried: list[Slot],
    ) -> None:
        self.thread, self.code, self.lanes, self.uniformity = thread, thread.code, lanes, uniformity
        self.channel, self.carried = channel, carried
        self.open()

    def open(self) -> None:
        """Comes before a series of gangs."""

    def take(self, gang: Gang, point: Sequence[LaneValue]) -> None:
        values = [gang.lane_value(value) for value in self.channel.values]
        with gang.lanes.each([*point, *values]) as (_, scalars):
            self.take_one(scalars[: len(point)], scalars[len(point) :])

    def take_one(self, point: Sequence[Value], values: Sequence[Value]) -> None:
        names = tuple(Var(value.type) for value in self.channel.values)
        self.thread.bind(names, values)
        accept(self.thread, replace(self.channel, values=names), point, self.carried)

    def close(self) -> None:
        """Comes after the series, and brings `carried` up to date."""


class _CheapHist(Collector):
    """Unrolls the lanes, since counting them would cost as much as the updates do.

    The `unroll` hint of `Code.count` would do nothing: the CPU's pipeline has no pass to heed it.
    """

    def take(self, gang: Gang, point: Sequence[LaneValue]) -> None:
        lanes = gang.lanes
        if lanes.mask is not None:
            super().take(gang, point)
            return
        readers = [lanes.reader(gang.lane_value(value)) for value in self.channel.values]
        step = min(lanes.count, tuning.UNROLLED_LANES)
        with self.code.count(0, lanes.count, step) as first:
            for offset in range(step):
                self.take_one((), [read(first + offset) for read in readers])


class _InPlace(Collector):
    def take(self, gang: Gang, point: Sequence[LaneValue]) -> None:
        pass


class _Map(Collector):
    def take(self, gang: Gang, point: Sequence[LaneValue]) -> None:
        gang.put(self.channel.output, point, gang.values(self.channel.values))


class _StreamedMap(Collector):
    """An array that is too large for the cache goes straight to memory."""

    def open(self) -> None:
        self.view = view = self.thread.view(self.channel.output.into[0])
        self.is_large = product(self.code, view.shape) >= tuning.STREAMED_BYTES // view.element.size

    def take(self, gang: Gang, point: Sequence[LaneValue]) -> None:
        gang.write(gang.at(self.view, point), gang.value(self.channel.values[0]), self.is_large)


class _Combining(Collector):
    def open(self) -> None:
        output = self.channel.output
        assert isinstance(output, (ir.Reduce, ir.Scan))
        self.operator, self.neutral = output.operator, self.thread.values(output.neutral)
        varying = dict.fromkeys(self.operator.params, Kind.VARYING)
        self.operator_uniformity = Uniformity(self.uniformity.layouts, self.operator, varying)

    def combine(self, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        if left[0].lanes == 1:
            return self.thread.apply(self.operator, [*left, *right])
        lanes = replace(self.lanes, count=left[0].lanes)
        results = Gang(self.thread, lanes, self.operator_uniformity).apply(
            self.operator, [*left, *right]
        )
        return [lanes.vector(result) for result in results]

    def padded(self, gang: Gang) -> list[Value]:
        values = gang.vectors(self.channel.values)
        return [gang.lanes.blend(value, neutral) for value, neutral in zip(values, self.neutral)]

    def fold(self, values: list[Value], in_order: bool) -> None:
        """Adds all lanes to what is carried, halving their number again and again."""
        while (count := values[0].lanes) > 1:
            picks = range(count)
            halves = (
                (picks[::2], picks[1::2])
                if in_order
                else (picks[: count // 2], picks[count // 2 :])
            )
            values = self.combine(
                *([shuffle(self.code, half, v) for v in values] for half in halves)
            )
        _set(self.carried, self.combine(_get(self.carried), values))


class _Commutative(_Combining):
    """Each lane keeps a total of its own."""

    def open(self) -> None:
        super().open()
        assert isinstance(self.channel.output, ir.Reduce)
        self.operator = onto_total(self.channel.output)
        self.totals = [self.code.slot(self.lanes.vector(neutral)) for neutral in self.neutral]

    def take(self, gang: Gang, point: Sequence[LaneValue]) -> None:
        old = _get(self.totals)
        new = self.combine(old, gang.vectors(self.channel.values))
        _set(self.totals, [gang.lanes.blend(*pair) for pair in zip(new, old)])

    def close(self) -> None:
        self.fold(_get(self.totals), in_order=False)


class _Ordered(_Combining):
    def take(self, gang: Gang, point: Sequence[LaneValue]) -> None:
        self.fold(self.padded(gang), in_order=True)


class _Scan(_Combining):
    """Sklansky's network: in groups of 2, 4, ... lanes, the left half's total joins the right."""

    def open(self) -> None:
        super().open()
        self.before = [self.code.slot(self.lanes.vector(slot.get())) for slot in self.carried]

    def take(self, gang: Gang, point: Sequence[LaneValue]) -> None:
        code, count, values = self.code, self.lanes.count, self.padded(gang)
        neutrals = [self.lanes.vector(neutral) for neutral in self.neutral]
        for half in (1 << level for level in range(count.bit_length() - 1)):
            picks = [(lane & -half) - 1 if lane & half else count + lane for lane in range(count)]
            values = self.combine(
                [shuffle(code, picks, *pair) for pair in zip(values, neutrals)], values
            )
        before, total = _get(self.before), [shuffle(code, [count - 1] * count, v) for v in values]
        gang.put(self.channel.output, point, self.combine(before, values))
        _set(self.before, self.combine(before, total))

    def close(self) -> None:
        _set(self.carried, [self.code.extract(value, 0) for value in _get(self.before)])


class _Filter(Collector):
    """Writes more than is kept, but never beyond the gang's own points; later writes cover it."""

    def take(self, gang: Gang, point: Sequence[LaneValue]) -> None:
        code, (count,) = self.code, self.carried
        keeps, *values = gang.vectors(self.channel.values)
        views = [self.thread.view(array) for array in self.channel.output.into]
        stored = [gang.scalars.to_memory(v, view.element) for v, view in zip(values, views)]
        permutable = all(
            bits(v.type) >= max(32, 256 // v.lanes) and w.strides[0].known == 1
            for v, w in zip(stored, views)
        )
        if gang.lanes.mask is not None or not (target().has_avx2 and permutable):
            with gang.lanes.each([keeps, *stored]) as (_, (keep, *scalars)):
                position = count.get()
                for view, scalar in zip(views, scalars):
                    code.store(scalar, view.at(code, position).data)
                count.set(position + code.resize(keep, WORD))
            return
        chosen, before = bit_set(code, keeps), count.get()
        for view, value in zip(views, stored):
            position, lanes = before, 256 // bits(value.type)
            for number, piece in enumerate(pieces(code, value, lanes)):
                picks = chosen >> number * lanes & (1 << lanes) - 1
                code.store(_compressed(code, piece, picks), view.at(code, position).data)
                position += _bit_count(code, picks)
        count.set(before + _bit_count(code, chosen))


def _bit_count(code: Code, word: Value) -> Value:
    return code.call("llvm.ctpop.i64", WORD, word)


def _compressed(code: Code, register: Value, picks: Value) -> Value:
    """Moves the lanes whose bits are set in `picks` to the front of a 256-bit register."""
    name, words = f"compress{register.lanes}", vector(INT, 8)
    if name not in code.module.declarations:
        code.module.declarations[name] = f"@{name} = private constant {_orders(register.lanes)}"
    order = code.load(INT, code.offset(Value(POINTER, f"@{name}"), picks, INT))
    sources = code.splat(order, 8) >> numbers(code, INT, range(0, 32, 4))
    moved = code.call("llvm.x86.avx2.permd", words, code.cast("bitcast", register, words), sources)
    return code.cast("bitcast", moved, register.type)


def _orders(lanes: int) -> str:
    """For each set of lanes, the numbers of their 32-bit words, in four bits each."""
    entries = []
    for picks in range(1 << lanes):
        words = [word for word in range(8) if picks >> word * lanes // 8 & 1]
        entries.append(f"i32 {sum(word << 4 * place for place, word in enumerate(words))}")
    return f"[{len(entries)} x i32] [{', '.join(entries)}]"


def _get(slots: Sequence[Slot]) -> list[Value]:
    return [slot.get() for slot in slots]


def _set(slots: Sequence[Slot], values: Sequence[Value]) -> None:
    for slot, value in zip(slots, values, strict=True):
        slot.set(value)


def collector_for(output: ir.Output, streams: bool) -> type[Collector]:
    match output:
        case ir.InPlace():
            return _InPlace
        case ir.Map():
            return _StreamedMap if streams and target().is_x86 else _Map
        case ir.Reduce() if combines_vectors(output.operator):
            return _Commutative if output.commutative else _Ordered
        case ir.Scan() if combines_vectors(output.operator):
            return _Scan
        case ir.Filter():
            return _Filter
        case ir.Hist() if is_cheap(output.operator):
            return _CheapHist
        case _:
            return Collector
