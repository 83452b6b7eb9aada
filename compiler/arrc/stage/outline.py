"""Outlining: a large function on scalars stays an IR function, as inlining would multiply code.

    let a = big x in big a     ->     %0 = <the body of big, on x>; %1 = call big (%0)

The first call is inlined, which measures the function.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from arrc.check.types.nodes import Symbol
from arrc.ir import nodes as ir
from arrc.ir.traverse import free_vars, renamed, walk
from arrc.ir.types import Var, as_var
from arrc.stage.emitter import Emitter
from arrc.stage.values import Value, holds_function, leaves, map_leaves, rebuild

# Once a call has taken this much work, further calls of that function are not inlined.
_LARGE = 400


@dataclass(frozen=True, slots=True)
class _Outlined:
    """`function` takes the arguments' leaves, and then the top-level `constants` that it reads."""

    function: ir.Function
    constants: tuple[Var, ...]
    result: Value


class Outliner:
    def __init__(self, e: Emitter) -> None:
        self.e = e
        self._large: set[Symbol] = set()
        self._outlined: dict[tuple[Symbol, frozenset[str]], _Outlined | None] = {}

    def call(self, symbol: Symbol, run: Callable[..., Value], forced: bool, *args: Value) -> Value:
        """Calls a top-level function that is not generic; `run` would inline it."""
        e = self.e
        if forced or symbol in self._large or "noinline" in e.attributes:
            key = symbol, e.attributes
            if key not in self._outlined:
                self._outlined[key] = self._outline(symbol, run, args)
            if outlined := self._outlined[key]:
                operands = (*leaves(*args), *outlined.constants)
                return rebuild(outlined.result, e.emit_all(ir.Call(outlined.function, operands)))
        before = e.work
        result = run(*args)
        if e.work - before > _LARGE:
            self._large.add(symbol)
        return result

    def _outline(
        self, symbol: Symbol, run: Callable[..., Value], args: tuple[Value, ...]
    ) -> _Outlined | None:
        if any(map(holds_function, args)) or any(leaf.is_array for leaf in leaves(*args)):
            return None
        params = [map_leaves(lambda leaf: Var(leaf.type), arg) for arg in args]
        # All calls share this body, so its spans must not name the first one as their caller.
        call, self.e.span, self.e.caller = (self.e.span, self.e.caller), symbol.span, None
        with self.e.under(self.e.attributes - {"noinline"}):
            body, result = self.e.capture(lambda: run(*params), *map(as_var, leaves(*params)))
        self.e.span, self.e.caller = call
        constants = tuple(free_vars(body))
        variables = (*constants, *(var for statement in walk(body) for var in statement.results))
        if holds_function(result) or any(var.is_array for var in variables):
            return None
        closed = renamed(ir.Body(body.params + constants, body.statements, body.results))
        return _Outlined(ir.Function(symbol.name, closed, symbol.span), constants, result)
