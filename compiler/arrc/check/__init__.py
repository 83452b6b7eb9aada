"""The type checker: from text to the terms of `core`, with no modules left.

`modules` and `signatures` go through the declarations. Each definition then takes four passes:
`infer` resolves names and infers types, `sizes` infers sizes, `causality` checks that sizes are
computed in time, and `consumption` that in-place updates are safe.
"""

from arrc.check.editor import Help, complete, describe
from arrc.check.programs import Checked, Host, Scope, check_cell, check_file, parse_type
from arrc.check.types.notation import show_symbol, show_type

__all__ = [
    "Checked",
    "Help",
    "Host",
    "Scope",
    "check_cell",
    "check_file",
    "complete",
    "describe",
    "parse_type",
    "show_symbol",
    "show_type",
]
