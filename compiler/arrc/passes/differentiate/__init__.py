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
from dataclasses import replace

from arrc.diagnostics import Unsupported
from arrc.ir import nodes as ir
from arrc.ir.builder import Builder
from arrc.ir.calls import complete, inline_calls
from arrc.ir.insert_copies import with_copies
from arrc.ir.strip_mining import with_checkpoints
from arrc.ir.traverse import free_vars, host_statements, renamed, walk
from arrc.ir.types import Var
from arrc.passes.differentiate.activity import active_variables
from arrc.passes.differentiate.builder import bind, to_ssa, with_sizes
from arrc.passes.differentiate.forward import forward
from arrc.passes.differentiate.normalise import normalise
from arrc.passes.differentiate.reverse import reverse
from arrc.passes.differentiate.shared_tapes import share_tapes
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


def _has_arrays(call: ir.Call) -> bool:
    """Inlined, a function adds to its caller's adjoints, and need not make whole ones.

    One that NumPy can stand in for stays a call, which often needs no derivative at all.
    """
    callee = call.function
    return callee.summary.has_arrays and not (callee.summary.constant or callee.foreign)


class _Differentiator:
    def __init__(self) -> None:
        self.callees: dict[tuple[ir.Function, tuple[int, ...], bool], ir.Function] = {}
        self.unfinished: list[ir.Function] = []

    def expanded(self, body: ir.Body) -> ir.Body:
        host = {statement.results for statement in host_statements(body)}
        return expand(body, lambda b, s: self._statement(b, s, nested=s.results not in host))

    def _statement(self, builder: Builder, statement: ir.Statement, nested: bool) -> None:
        op = statement.op
        if not isinstance(op, ir.Derivative):
            builder.statements.append(statement)
            return
        remark("reverse mode" if op.reverse else "forward mode", statement.span)
        outer = list(free_vars(op.body))
        sizes = (size for var in outer for size in var.shape if isinstance(size, Var))
        outer = list(dict.fromkeys([*outer, *sizes]))
        closed = renamed(ir.Body((*op.body.params, *outer), op.body.statements, op.body.results))
        body = self._prepared(ir.Function("derivative", closed, statement.span))
        body = with_copies(with_checkpoints(body)) if op.checkpoint else body
        count = len(op.seeds if op.reverse else body.results)
        derived = self._derived(body, range(len(op.point)), count, op.reverse, nested)
        seeds = with_sizes(op.seeds) if op.reverse else op.seeds
        bind(builder, statement.results, builder.inline(derived, [*op.point, *outer, *seeds]))

    def callee(
        self, function: ir.Function, chosen: tuple[int, ...], backwards: bool
    ) -> ir.Function:
        """The derivative of a called function. It exists before its body, which may call it."""
        if (key := (function, chosen, backwards)) in self.callees:
            return self.callees[key]
        if function in self.unfinished:
            raise Unsupported("a function cannot call its own derivative", function.span)
        count = len(chosen) if backwards else 2 * len(function.body.results)
        summary = replace(function.summary, consumes=frozenset(), aliases=(frozenset(),) * count)
        name = f"{function.name}_{'vjp' if backwards else 'jvp'}"
        self.callees[key] = derived = ir.Function(name, function.body, function.span, summary)
        self.unfinished.append(derived)
        body = self._derived(
            self._prepared(function), chosen, len(function.body.results), backwards
        )
        derived.body = prune(ir.Body(body.params, body.statements, body.results[-count:]))[0]
        if not summary.recursive or derived is next(
            f for f in self.unfinished if f.summary.recursive
        ):
            first = self.unfinished.index(derived)
            complete(self.unfinished[first:])
            del self.unfinished[first:]
        return derived

    def _prepared(self, function: ir.Function) -> ir.Body:
        body = inline_calls(function.body, _has_arrays)
        function = ir.Function(function.name, with_copies(self.expanded(body)), function.span)
        function = fuse(simplify(function, without=_UNSAFE_RULES))
        return simplify(function, without=_UNSAFE_RULES).body

    def _derived(
        self,
        body: ir.Body,
        chosen: Sequence[int],
        count: int,
        backwards: bool,
        nested: bool = False,
    ) -> ir.Body:
        """Differentiates the first `count` results by the parameters at the `chosen` positions."""
        inputs = [body.params[k] for k in chosen]
        body = normalise(body, active_variables(body, inputs, count, backwards), backwards, nested)
        active = active_variables(body, inputs, count, backwards)
        if backwards:
            body = reverse(body, inputs, count, active, self.callee)
        else:
            body = forward(body, inputs, active, self.callee)
        return with_copies(share_tapes(prune(to_ssa(body))[0]))
