"""The simplifier: small rewrite rules, applied until none fires.

A round walks down the program (`rewrite`), doing copy propagation, CSE and loop-invariant code
motion as it tries the rules on each statement. It then walks up (`dead_code`), doing dead code
elimination and sinking. The rules are in `algebra`, `bounds`, `indexing`, `control`, `parallel`,
`reductions` and `loop_invariant`. The design follows Futhark's simplification engine.
"""

from __future__ import annotations

from collections.abc import Collection

from arrc.ir.nodes import Function
from arrc.passes.expand import with_body
from arrc.passes.simplify import (
    algebra,
    bounds,
    control,
    indexing,
    loop_invariant,
    parallel,
    reductions,
)
from arrc.passes.simplify.context import Rule
from arrc.passes.simplify.dead_code import prune
from arrc.passes.simplify.rewrite import Rewriter

MAX_ROUNDS = 6

SCALAR_RULES: tuple[Rule, ...] = (*algebra.RULES, *bounds.RULES, *indexing.RULES, *control.RULES)
ALL_RULES: tuple[Rule, ...] = (
    *SCALAR_RULES,
    *parallel.RULES,
    *reductions.RULES,
    *loop_invariant.RULES,
)


def simplify(
    function: Function, keep_kernels: bool = False, without: Collection[Rule] = ()
) -> Function:
    """With `keep_kernels`, no parallel operation is made, moved or turned into other code."""
    rules = [rule for rule in (SCALAR_RULES if keep_kernels else ALL_RULES) if rule not in without]
    for _ in range(MAX_ROUNDS):
        rewriter = Rewriter(function, rules, keep_kernels)
        body, uncovered = prune(rewriter.run())
        function = with_body(function, body)
        if not (uncovered or rewriter.context.unsure):
            break
    return function
