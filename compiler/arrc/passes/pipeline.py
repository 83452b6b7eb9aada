"""The passes, in the order in which they run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from arrc.ir.analysis.aliases import check_consumption
from arrc.ir.nodes import Function
from arrc.ir.verify import MalformedIR, verify
from arrc.passes.accumulate import accumulate
from arrc.passes.amortise import amortise
from arrc.passes.differentiate import differentiate
from arrc.passes.factor import factor
from arrc.passes.foreign import foreign_calls
from arrc.passes.fuse import fuse
from arrc.passes.kernels import kernels
from arrc.passes.kernels.interleave import interleave
from arrc.passes.memory.allocate import allocate
from arrc.passes.memory.double_buffer import double_buffer
from arrc.passes.memory.reuse import reuse_memory
from arrc.passes.memory.schedule import lower_allocations
from arrc.passes.migrate import migrate
from arrc.passes.names import check_names
from arrc.passes.simplify import simplify
from arrc.passes.tile import tile
from arrc.passes.unswitch import unswitch


def _unchanged(function: Function) -> Function:
    return function


@dataclass(frozen=True, slots=True)
class Pass:
    """`instead` runs when the pass is disabled; a pass without one cannot be."""

    name: str
    run: Callable[[Function], Function]
    instead: Callable[[Function], Function] | None = _unchanged


def passes(gpu: bool, in_kernel: bool = False) -> list[Pass]:
    """`in_kernel` is for a function that a kernel's thread calls, which launches nothing."""
    return [
        Pass("differentiate", differentiate, instead=None),
        Pass("foreign", _unchanged if gpu or in_kernel else foreign_calls),
        Pass("simplify", simplify),
        Pass("accumulate", partial(accumulate, gpu=gpu and not in_kernel), instead=None),
        Pass("fuse", partial(fuse, cpu_host=not (gpu or in_kernel))),
        Pass("unswitch", unswitch),
        Pass("amortise", amortise),
        Pass("simplify", simplify),
        Pass("factor", factor),
        Pass("kernels", partial(kernels, gpu=gpu, in_kernel=in_kernel), instead=None),
        Pass("simplify", partial(simplify, keep_kernels=True)),
        Pass("migrate", migrate if gpu and not in_kernel else _unchanged),
        Pass("allocate", allocate, instead=None),
        Pass("reuse-memory", reuse_memory),
        Pass("lower-allocations", lower_allocations),
        Pass("double-buffer", double_buffer),
        Pass("tile", _unchanged if in_kernel else interleave)
        if gpu
        else Pass("tile", tile, partial(tile, tiling=False)),
    ]


def optimise(
    function: Function,
    gpu: bool,
    disable: Iterable[str] = (),
    stop_after: str | None = None,
    in_kernel: bool = False,
) -> Function:
    """Runs the passes, up to the first that is named `stop_after`."""
    check_names(stop_after=stop_after)
    for each, result in run_passes(function, gpu, disable, in_kernel):
        if each.name == stop_after:
            return result
    return result


def run_passes(
    function: Function, gpu: bool, disable: Iterable[str] = (), in_kernel: bool = False
) -> Iterator[tuple[Pass, Function]]:
    """Each pass with its result. With `ARR_VERIFY` set in the environment, each is checked."""
    disabled = tuple(disable)
    check_names(disabled)
    checking = bool(os.environ.get("ARR_VERIFY"))
    explicit_memory = False
    if checking:
        _check(function, "staging", explicit_memory)
    for each in passes(gpu, in_kernel):
        run = each.instead if each.instead and each.name in disabled else each.run
        function = run(function)
        explicit_memory |= each.run is allocate
        if checking:
            _check(function, each.name, explicit_memory)
        yield each, function


def _check(function: Function, after: str, explicit_memory: bool) -> None:
    try:
        verify(function)
        if not explicit_memory:
            check_consumption(function)
    except MalformedIR as error:
        raise MalformedIR(f"after {after}: {error}") from None
