"""The sizes of a function's uses in its own body: polymorphic recursion, by guess and check.

    def f (k: i64) (xs: []i64) = if k == 0 then xs else f (k - 1) (map (+ 1) xs)    : [n]i64
    def g (k: i64) (xs: []i64) = if k == 0 then xs else g (k - 1) (xs ++ xs)        : ?[d].[d]i64

With a declared result, a use has the declared type. Without one, it takes the sizes that the body
needs. The body may tie down more sizes later, so each use must in the end be an instance of the
function's type. If a guess is not, as in `g`, the check is repeated with a result of unknown sizes.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from arrc.check import core
from arrc.check.errors import Mismatch
from arrc.check.patterns import consumes, function_type, name_of
from arrc.check.sizes.binders import Generalised
from arrc.check.sizes.formulas import is_open
from arrc.check.sizes.solver import Solver, paired_sizes
from arrc.check.sizes.witnesses import free_sizes, names_in
from arrc.check.types import nodes as ty
from arrc.check.types.printer import TypePrinter
from arrc.check.types.substitution import Substitution, resolve_sizes, substitute
from arrc.diagnostics import CompileError


@dataclass(frozen=True, slots=True)
class Recursion:
    """`itself` stands for the function that is being defined, in its own body."""

    itself: ty.Symbol
    params: tuple[ty.Param, ...]
    function: core.Lambda
    hides_result: bool

    def declared(self, result: core.Annotation) -> ty.Symbol:
        type = function_type(self.function.params, result.type, result.anonymous, result.unique)
        return self._generic(type, self.params)

    def guess(self, use: core.Use, solver: Solver) -> ty.Type:
        type = solver.with_fresh_sizes(use.type, use.span, "a size of this recursive call", True)
        return self._constrained(type, 0, {})

    def _constrained(
        self, arrow: ty.Type, position: int, binders: dict[ty.Param, ty.Argument]
    ) -> ty.Type:
        """Keeps the sizes that are earlier parameters, and hides the result's if it should."""
        assert isinstance(arrow, ty.Arrow)
        param = self.function.params[position]
        arrow = replace(arrow, consumes=consumes(param))
        for guessed, own in paired_sizes(arrow.param, param.type):
            if is_open(guessed) and any(name in binders for name in names_in(own)):
                guessed.solution = Substitution(binders).size(own)
        if position + 1 < len(self.function.params):
            if name := name_of(param):
                binders = binders | {name: arrow.binder}
            return replace(arrow, result=self._constrained(arrow.result, position + 1, binders))
        hidden = []
        for variable in filter(is_open, free_sizes(arrow.result) if self.hides_result else ()):
            hidden.append(ty.size_symbol("d", variable.span))
            variable.solution = hidden[-1]
        return replace(arrow, result=resolve_sizes(arrow.result), hidden=tuple(hidden))

    def confirm(self, uses: Iterable[core.Use], found: Generalised, solver: Solver) -> None:
        """Requires each use to be an instance of the function's type, now that it is known."""
        for use in uses:
            generic = self._generic(found.type, found.params)
            instance, _ = solver.instantiate(generic, (), use.span, lifted=False)
            try:
                solver.unify(use.type, instance)
            except Mismatch as mismatch:
                message = f"`{self.itself.name}` is used in its own body at sizes that do not fit"
                error = mismatch.error(message, use.span, use.type, found.type, TypePrinter())
                hint = "Write out the sizes of its parameters, and declare its result."
                raise CompileError(message, use.span, *error.hints[:2], hint) from None

    def _generic(self, type: ty.Type, params: tuple[ty.Param, ...]) -> ty.Symbol:
        """Only in its sizes, since recursion is monomorphic in types."""
        sizes = tuple(param for param in params if isinstance(param, ty.Symbol))
        return ty.Symbol(self.itself.name, None, _with_new_binders(resolve_sizes(type)), sizes)


def _with_new_binders(type: ty.Type) -> ty.Type:
    """So that a parameter of the recursive call is not taken for that of the running one."""
    if not isinstance(type, ty.Arrow):
        return type
    result = _with_new_binders(type.result)
    if type.binder is None:
        return replace(type, result=result)
    binder = ty.Symbol(type.binder.name, type.binder.span, type.param)
    return replace(type, result=substitute(result, {type.binder: binder}), binder=binder)
