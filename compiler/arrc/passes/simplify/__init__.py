"""Simplification: small rules, applied until none fires.

A round goes down the program, rewriting each statement in the light of those before it
(`rewrite`), and then up, dropping what nothing needs (`prune`).
"""

from __future__ import annotations

from arrc.ir.nodes import Function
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


def simplify(function: Function, keep_kernels: bool = False) -> Function:
    """With `keep_kernels`, no parallel operation is made, moved or turned into other code."""
    callees: dict[Function, Function] = {}

    def simplified(original: Function) -> Function:
        if original not in callees:
            callees[original] = to_fixed_point(original)
        return callees[original]

    def to_fixed_point(current: Function) -> Function:
        for _ in range(MAX_ROUNDS):
            rules = SCALAR_RULES if keep_kernels else ALL_RULES
            rewriter = Rewriter(current, rules, simplified, keep_kernels)
            body, uncovered = prune(rewriter.body())
            current = Function(current.name, body, current.span)
            if not (uncovered or rewriter.context.unsure):
                break
        return current

    return to_fixed_point(function)
