"""Migration: scalar work moves to the GPU, so that the host waits for as few values as possible.

    a = xs[0]; b = xs[1]          box = single-thread kernel: xs[0] + xs[1]
    c = a + b               ->    c = box[]                    one blocking read instead of two

This is Futhark's minimum-cut formulation. `graph` says how scalars flow from reads of device memory
to the uses that need the host, `cut` finds the cheapest place to cross, `plan` turns that into a
status for each variable, and `move` rewrites the program.
"""

from __future__ import annotations

from arrc.ir.nodes import Function
from arrc.passes.expand import with_body
from arrc.passes.migrate.move import move_to_device
from arrc.passes.migrate.plan import Migration, Status, plan
from arrc.passes.migrate.statements import count_reads

__all__ = ["Migration", "Status", "count_reads", "migrate", "plan"]


def migrate(function: Function) -> Function:
    return with_body(function, move_to_device(function.body, plan(function)))
