"""The type checker: elaborates a syntax tree into the typed terms of `core`, with no modules left.

`modules/` goes through the declarations. Each definition then takes four passes (`definitions.py`):
name resolution with type inference (`infer/`), size inference and the causality check (`sizes/`),
and uniqueness checking (`consumption/`). docs/checker.md is the overview.
"""

from arrc.check.editor import (
    Help,
    complete,
    constructors,
    declared_types,
    describe,
    fields,
    fields_at,
)
from arrc.check.programs import Checked, Host, Scope, check_cell, check_file, parse_type
from arrc.check.types.printer import show_symbol, show_type

__all__ = [
    "Checked",
    "Help",
    "Host",
    "Scope",
    "check_cell",
    "check_file",
    "complete",
    "constructors",
    "declared_types",
    "describe",
    "fields",
    "fields_at",
    "parse_type",
    "show_symbol",
    "show_type",
]
