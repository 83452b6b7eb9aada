"""Automatic differentiation: replaces each `Derivative` by code that computes it.

    y, x̄ = vjp (x) at a of ȳ          t = sin a; y = t * a
      t = sin x                 ->     t̄ = ȳ * a
      yield t * x                      x̄ = ȳ * t + t̄ * cos a

The method is that of "AD for an Array Language with Nested Parallelism" (Schenck, Rønning,
Henriksen and Oancea, SC22). Inner derivatives go first, so the modes nest in any order. The body is
simplified and fused, `normalise` rewrites what the modes have no rule for, and then `forward` or
`reverse` runs. Both treat arrays as values; copies are inserted afterwards, where they are needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from arrc.diagnostics import Unsupported
from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.calls import inline_calls, summarise
from arrc.ir.insert_copies import with_copies
from arrc.ir.traverse import free_vars, renamed, walk
from arrc.ir.types import Var
from arrc.passes.differentiate.activity import active_variables
from arrc.passes.differentiate.builder import bind, to_ssa
from arrc.passes.differentiate.forward import forward
from arrc.passes.differentiate.normalise import normalise
from arrc.passes.differentiate.reverse import reverse
from arrc.passes.expand import expand, with_body
from arrc.passes.fuse import fuse
from arrc.passes.remarks import remark
from arrc.passes.simplify import algebra, reductions, simplify
from arrc.passes.simplify.dead_code import prune

# These keep a function's values, but not which operand wins a tie, or the derivatives of integers.
_UNSAFE_RULES = (
    algebra.constant_goes_right,
    algebra.divide_by_power_of_two,
    reductions.closed_form,
)


def differentiate(function: ir.Function) -> ir.Function:
    if not any(isinstance(s.op, (ir.Derivative, ir.CustomAdjoint)) for s in walk(function.body)):
        return function
    body = expand(_Differentiator().expanded(function.body), _without_rule)
    return with_body(function, with_copies(prune(body)[0], function.consumed))


def _without_rule(builder: Builder, statement: ir.Statement) -> None:
    if isinstance(statement.op, ir.CustomAdjoint):
        bind(builder, statement.results, statement.op.values)
    else:
        builder.statements.append(statement)


class _Differentiator:
    def __init__(self) -> None:
        self.derived = cache(self._derived)

    def expanded(self, body: ir.Body) -> ir.Body:
        return expand(body, self._statement)

    def _statement(self, builder: Builder, statement: ir.Statement) -> None:
        op = statement.op
        if not isinstance(op, ir.Derivative):
            builder.statements.append(statement)
            return
        remark("reverse mode" if op.reverse else "forward mode", statement.span)
        outer = list(free_vars(op.body))
        sizes = (size for var in outer for size in var.shape if isinstance(size, Var))
        outer = list(dict.fromkeys([*outer, *sizes]))
        closed = renamed(ir.Body((*op.body.params, *outer), op.body.statements, op.body.results))
        function = ir.Function("derivative", closed, statement.span)
        derived = self._derived(function, tuple(range(len(op.point))), op.reverse)
        bind(
            builder, statement.results, builder.inline(derived.body, [*op.point, *outer, *op.seeds])
        )

    def _derived(
        self, function: ir.Function, chosen: Sequence[int], backwards: bool
    ) -> ir.Function:
        """A function of the same parameters and then the seeds, for those at `chosen` positions."""
        if function.summary.recursive:
            problem = f"`{function.name}` is recursive, and cannot be differentiated"
            raise Unsupported(problem, function.span, "Write it as a `loop`.")
        body = inline_calls(function.body, lambda call: call.function.summary.has_arrays)
        function = with_body(function, with_copies(self.expanded(body)))
        function = fuse(simplify(function, without=_UNSAFE_RULES))
        body = simplify(function, without=_UNSAFE_RULES).body
        inputs = [body.params[k] for k in chosen]
        body = normalise(body, inputs, backwards)
        active = active_variables(body, inputs, backwards)
        body = (reverse if backwards else forward)(body, inputs, active, self.derived)
        name = f"{function.name}_{'vjp' if backwards else 'jvp'}"
        derived = ir.Function(name, with_copies(prune(to_ssa(body))[0]), function.span)
        summarise([derived])
        return derived
