"""Tree reduction and the Hillis-Steele scan, for operators on whole rows.

    reduce:  [a, b, c, d] -> [ab, cd] -> [abcd]
    scan:    [a, b, c, d] -> [a, ab, bc, cd] -> [a, ab, abc, abcd]

Each arrow is one parallel map, in a loop of logarithmic length.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.prims import ADD, AND, ASHR, CLZ, LE, LT, MAX, SHL, SUB
from arrc.ir.types import I32, I64, ONE, ZERO, Atom, Const, Var, as_var
from arrc.passes.kernels.arrays import Fills
from arrc.passes.kernels.collapse import emit_joined


class Rounds:
    def __init__(self, builder: Builder, output: ir.Reduce | ir.Scan, fills: Fills) -> None:
        self.builder, self.output, self.fills = builder, output, fills

    def emit(self, arrays: Sequence[Var], results: Sequence[Var]) -> None:
        """Binds `results` to the reduction or scan of `arrays`, which nothing else uses."""
        b, length = self.builder, arrays[0].shape[0]
        last = b.apply(SUB, b.apply(MAX, length, ONE), ONE)
        rounds = b.apply(SUB, Const(I32, 64), b.apply(CLZ, last))
        values: Sequence[Atom]
        if isinstance(self.output, ir.Scan):
            values = b.loop(arrays, self.double, rounds)
        else:
            totals = b.loop(arrays, self.halve, rounds)
            first = self.row_if(b.apply(LT, ZERO, length), totals, ZERO)
            values = [b.emit(ir.Copy(as_var(v))) if v.is_array else v for v in first]
        for result, value in zip(results, values):
            b.add([result], ir.Same(value))

    def halve(self, _round: Var, *arrays: Var) -> Sequence[Var]:
        """Combines neighbours. An odd row out is the first."""
        b, length = self.builder, arrays[0].shape[0]
        even = b.apply(SUB, ONE, b.apply(AND, length, ONE))
        half = b.apply(ASHR, b.apply(ADD, length, ONE), ONE)
        return self.combine(arrays, half, lambda i: b.apply(ADD, b.apply(ADD, i, i), even), ONE)

    def double(self, round: Var, *arrays: Var) -> Sequence[Var]:
        """Doubles the number of rows that each prefix covers."""
        distance = self.builder.apply(SHL, ONE, self.builder.convert(round, I64))
        return self.combine(arrays, arrays[0].shape[0], lambda i: i, distance)

    def combine(
        self, arrays: Sequence[Var], count: Atom, place: Callable[[Var], Atom], distance: Atom
    ) -> Sequence[Var]:
        """For each `i`, the row at `place(i)` combined with the one `distance` before it."""
        b = self.builder

        def pair(i: Var) -> Sequence[Atom]:
            right = place(i)
            left = self.row_if(b.apply(LE, distance, right), arrays, b.apply(SUB, right, distance))
            return b.inline(self.output.operator, [*left, *(b.index(a, right) for a in arrays)])

        rows = [array.shape[1:] for array in arrays]
        results = b.parallel([count], b.body([Var(I64)], pair), [ir.Map()] * len(arrays), rows)
        emit_joined(b, b.statements.pop(), self.fills)
        return results

    def row_if(self, exists: Atom, arrays: Sequence[Var], position: Atom) -> Sequence[Var]:
        """The row at `position`, or else the neutral one."""
        b, neutral = self.builder, self.output.neutral
        row = b.body((), lambda: [b.index(array, position) for array in arrays])
        return b.add([Var(z.type) for z in neutral], ir.If(exists, row, ir.Body((), (), neutral)))
