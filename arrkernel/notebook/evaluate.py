"""Computes the data that a cell defines, and the constants that it imports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from arrc.check import Checked
from arrc.check.types.nodes import Symbol
from arrc.diagnostics import Located
from arrc.ir.nodes import Body
from arrc.runtime.executable import Counts
from arrc.stage import stage_cell
from arrc.stage.signature import RecordOf, take_leaves
from arrc.values.held import Held
from arrkernel.api.compile_cache import build_or_reuse
from arrkernel.api.program import Captures
from arrkernel.api.progress import Progress
from arrkernel.api.routine import Routine, Target

if TYPE_CHECKING:
    from arrc.runtime.profiler import Measured


@dataclass(frozen=True, slots=True)
class Evaluated:
    """`routine` is None if there was no data to compute."""

    values: dict[Symbol, Held] = field(default_factory=dict)
    routine: Routine | None = None
    counts: Counts = field(default_factory=Counts)
    measured: Measured = field(default_factory=list)


def evaluate(
    checked: Checked, target: Target, progress: Progress, timed: bool, profiled: bool = False
) -> Evaluated:
    """Compiles and runs one function that returns all the cell's constants and its result."""
    captures = Captures()
    cell = progress.step("translating the cell", lambda: stage_cell(checked, captures.external))
    if not (cell.bound or cell.has_result):
        return Evaluated()
    # An array with several names, as in any top-level pattern, is returned once.
    function, body = cell.staged.function, cell.staged.function.body
    distinct = tuple(dict.fromkeys(body.results))
    function = replace(function, body=Body(body.params, body.statements, distinct))
    staged = replace(cell.staged, function=function)
    routine = Routine(staged, target, captures.leaves(staged), build_or_reuse)
    measured: Measured = []
    if profiled:
        results, counts = routine.profiler(progress)(routine.captured, timed, measured)
    else:
        results, counts = routine.compile(progress)(routine.captured, timed)

    leaves = map(dict(zip(distinct, results)).get, body.results)
    symbols = filter(None, [*cell.bound, checked.result])
    assert isinstance(staged.result, RecordOf)
    values = {
        symbol: Held(data, take_leaves(data, leaves))
        for symbol, (_, data) in zip(symbols, staged.result.fields)
    }
    return Evaluated(values, routine, counts, measured)


def evaluate_constants(
    checked: Checked, symbols: Sequence[Symbol], target: Target
) -> Iterator[tuple[Symbol, Held | Located]]:
    """Each constant's value or error. One that fails must not make its file unusable."""
    constants = replace(checked, constants=tuple(symbols), result=None, equalities=())
    try:
        yield from evaluate(constants, target, Progress(), timed=False).values.items()
    except Located as error:
        if len(symbols) == 1:
            yield symbols[0], error
        else:
            for half in (symbols[: len(symbols) // 2], symbols[len(symbols) // 2 :]):
                yield from evaluate_constants(checked, half, target)
