"""The CPU back end."""

from __future__ import annotations

from arrc.codegen.host import Host
from arrc.codegen.serial import run_serially
from arrc.ir import nodes as ir


class CpuHost(Host):
    def launch(self, statement: ir.Statement, op: ir.Parallel) -> None:
        self.parallel = lambda s, o: run_serially(self, s, o)
        run_serially(self, statement, op)
        del self.parallel
