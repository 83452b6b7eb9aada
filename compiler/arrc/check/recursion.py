"""Restrictions on recursive functions that keep defunctionalisation possible.

The result holds no function, and a function parameter is passed on unchanged, so that staging knows
every function value at compile time.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from arrc.check import core
from arrc.check.infer import deferred
from arrc.check.patterns import symbols
from arrc.check.types.substitution import resolve_types
from arrc.check.types.unify import liftedness_of
from arrc.diagnostics import CompileError
from arrc.syntax.tree import Liftedness


def check_recursion(function: core.Lambda, calls: Mapping[core.Use, Sequence[core.Term]]) -> None:
    """`calls` has each use of the function in its own body, with the arguments that follow it."""
    what = "the result of a recursive function"
    deferred.at_most(Liftedness.SIZE_LIFTED, function.body.type, next(iter(calls)).span, what)
    for position, param in enumerate(function.params):
        if liftedness_of(resolve_types(param.type)) is not Liftedness.LIFTED:
            continue
        for use, args in calls.items():
            if len(args) != len(function.params):
                text = "a recursive function that takes a function needs all its arguments at once"
                raise CompileError(text, use.span)
            arg = args[position]
            if not (isinstance(arg, core.Use) and arg.symbol in symbols(param)):
                raise CompileError("a recursive call must pass a function on unchanged", arg.span)
