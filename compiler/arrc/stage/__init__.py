"""From a checked program to IR, by running it on symbolic data.

`evaluator` walks the terms, `values` says what they evaluate to, and `intrinsics` holds what the
prelude cannot say itself. `boundary` turns parameters and captured data into the IR's, as laid
out in `signature`, and `ownership` then inserts the copies that in-place updates need.
"""

from arrc.stage.boundary import Externals, splice
from arrc.stage.entries import (
    StagedCell,
    is_first_order,
    is_polymorphic,
    parameters_of,
    stage_cell,
    stage_function,
)

__all__ = [
    "Externals",
    "StagedCell",
    "is_first_order",
    "is_polymorphic",
    "parameters_of",
    "splice",
    "stage_cell",
    "stage_function",
]
