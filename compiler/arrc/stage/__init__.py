"""Staging, or partial evaluation: from a checked program to IR, by running it on symbolic data.

    def twice f x = f (f x)                     %0 = x + 1
    def main (x: i32) = twice (+ 1) x     ->    %1 = %0 + 1

It does the work of monomorphisation, defunctionalisation and the removal of modules and tuples.

`evaluator` walks the terms, `values` says what they evaluate to, and `intrinsics` holds what the
prelude cannot say itself. `boundary` turns parameters and captured data into the IR's, as laid
out in `signature`, and `insert_copies` then inserts the copies that in-place updates need.
"""

from arrc.stage.boundary import Externals, splice
from arrc.stage.entries import (
    StagedCell,
    is_first_order,
    is_polymorphic,
    parameters_of,
    stage_any_use,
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
    "stage_any_use",
    "stage_cell",
    "stage_function",
]
