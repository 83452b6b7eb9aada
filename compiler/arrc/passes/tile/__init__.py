"""The CPU's last pass: it tiles loop nests, and marks the axes that are to run as SIMD lanes.

`choose` compares the candidates by the model in `costs`; `nests` and `packing` build them.
"""

from __future__ import annotations

from arrc.ir.nodes import Function
from arrc.passes.expand import with_body


def tile(function: Function, tiling: bool = True) -> Function:
    """Without `tiling`, loops keep their order, and are only vectorised."""
    # This loads LLVM, to ask about the processor, so it waits until something is compiled.
    from arrc.passes.tile.choose import Scheduler

    return with_body(function, Scheduler(function, tiling).body(function.body))
