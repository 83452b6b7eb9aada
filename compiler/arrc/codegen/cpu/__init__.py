"""The CPU back end."""

from __future__ import annotations

from arrc.codegen.cpu import kernel


class CpuHost(kernel.CpuHost):
    def emit_entry(self) -> None:
        from arrc.runtime.threads import load_team

        load_team()
        super().emit_entry()
