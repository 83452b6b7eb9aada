"""Chooses how a parallel operation is run."""

from __future__ import annotations

from dataclasses import dataclass

from arrc.codegen.emitter import Emitter
from arrc.ir import nodes as ir


@dataclass(frozen=True, slots=True)
class Plan:
    granules: tuple[int, ...]


def plan(emitter: Emitter, statement: ir.Statement) -> Plan:
    assert isinstance(statement.op, ir.Parallel)
    return Plan((1,) * len(statement.op.space))
