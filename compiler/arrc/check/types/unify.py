"""First-order unification of types, ignoring sizes, and generalisation.

    ?1 -> []?1  with  f32 -> ?2    ->    ?1 = f32, ?2 = []f32

Variables are solved in place, with path compression (union-find). Each has a level, so that a local
function's type parameter cannot escape into a variable from outside it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from arrc.check.errors import Mismatch, plural, suggest
from arrc.check.types.nodes import (
    FLOATS,
    HAS_FUNCTION,
    HAS_NAME,
    HAS_VARIABLE,
    MAX_TYPE_PARTS,
    PRIMS,
    UNIT,
    Argument,
    Array,
    Arrow,
    Named,
    Prim,
    Record,
    Sum,
    Symbol,
    TooLarge,
    Type,
    TypeName,
    TypeVar,
)
from arrc.check.types.printer import is_tuple, show_unsized
from arrc.check.types.substitution import Substitution, parts, resolve, resolve_types
from arrc.diagnostics import CompileError, Span
from arrc.ir.types import Scalar
from arrc.syntax.tree import Liftedness


def liftedness_of(type: Type) -> Liftedness:
    """What a type without solved variables may hide."""
    if type.contents & HAS_FUNCTION:
        return Liftedness.LIFTED
    names = (part.name for part in _leaves(type, HAS_NAME) if isinstance(part, Named))
    return max((name.liftedness for name in names), default=Liftedness.UNLIFTED)


def _leaves(type: Type, concerns: int) -> Iterator[Named | TypeVar]:
    pending: list[Argument] = [type]
    while pending:
        part = pending.pop()
        if isinstance(part, Type) and part.contents & concerns:
            if isinstance(part, (Named, TypeVar)):
                yield part
            pending += reversed(list(parts(part)))


class Unifier:
    """The type variables of one definition."""

    def __init__(self) -> None:
        self.variables: list[TypeVar] = []
        self._steps = 0

    @property
    def now(self) -> int:
        """The level of a new type parameter, which no variable so far may stand for."""
        return len(self.variables)

    def fresh(
        self,
        span: Span | None,
        liftedness: Liftedness = Liftedness.LIFTED,
        scalars: frozenset[Scalar] | None = None,
    ) -> TypeVar:
        variable = TypeVar(len(self.variables), span, liftedness, scalars)
        self.variables.append(variable)
        return variable

    def instantiate(self, symbol: Symbol, span: Span) -> tuple[Type, tuple[Argument, ...]]:
        """The type of one use of a symbol, and its arguments, of which the sizes are left out."""
        args = tuple(
            self.fresh(span, param.liftedness, param.scalars)
            if isinstance(param, TypeName)
            else None
            for param in symbol.params
        )
        types = {param: arg for param, arg in zip(symbol.params, args) if arg}
        return Substitution(types, HAS_NAME).type(resolve_types(symbol.type)), args

    def unify(self, expected: Type, actual: Type) -> None:
        self._steps = 0
        self._unify(expected, actual)

    def _unify(self, expected: Type, actual: Type) -> None:
        expected, actual = resolve(expected), resolve(actual)
        if expected is actual:
            return
        self._steps += 1
        if self._steps > MAX_TYPE_PARTS:
            raise TooLarge(f"a type has more than {MAX_TYPE_PARTS:,} parts")
        match expected, actual:
            case TypeVar(), TypeVar():
                self._merge(expected, actual)
            case TypeVar(), _:
                self._solve(expected, actual)
            case _, TypeVar():
                self._solve(actual, expected)
            case Array(), Array():
                self._unify(expected.element, actual.element)
            case Arrow(), Arrow():
                self._unify(expected.param, actual.param)
                self._unify(expected.result, actual.result)
            case Record(), Record():
                mine, theirs = len(expected.fields), len(actual.fields)
                if mine != theirs and is_tuple(expected.fields) and is_tuple(actual.fields):
                    raise _because(f"One tuple has {plural(mine, 'part')} and the other {theirs}.")
                _require_all(expected.fields, actual.fields, "field `{}`")
                _require_all(actual.fields, expected.fields, "field `{}`")
                self._fields(expected.fields, actual.fields)
            case Sum(), Sum():
                _require_all(expected.constructors, actual.constructors, "constructor `#{}`")
                _require_all(actual.constructors, expected.constructors, "constructor `#{}`")
                self._constructors(expected.constructors, actual.constructors)
            case Named(), Named() if expected.name is actual.name:
                for one, other in zip(expected.args, actual.args):
                    if isinstance(one, Type) and isinstance(other, Type):
                        self._unify(one, other)
            case _:
                raise _clash(expected, actual)

    def _fields(self, some: Mapping[str, Type], others: Mapping[str, Type]) -> None:
        for name, field in some.items():
            if name in others:
                self._unify(field, others[name])

    def _constructors(
        self, some: Mapping[str, tuple[Type, ...]], others: Mapping[str, tuple[Type, ...]]
    ) -> None:
        for name, payload in some.items():
            other = others.get(name, payload)
            if len(other) != len(payload):
                counts = f"{plural(len(payload), 'value')} in one and {len(other)} in the other"
                raise _because(f"Constructor `#{name}` has {counts}.")
            for one, another in zip(payload, other):
                self._unify(one, another)

    def _merge(self, kept: TypeVar, merged: TypeVar) -> None:
        kinds = [(kept.scalars, merged.scalars), (kept.fields, merged.fields)]
        if sum(map(any, [*kinds, (kept.constructors, merged.constructors)])) > 1:
            raise Mismatch
        if merged.scalars:
            scalars = merged.scalars & (kept.scalars or merged.scalars)
            if not scalars:
                raise Mismatch
            kept.scalars, kept.wide = scalars, kept.wide or merged.wide
        kept.level = min(kept.level, merged.level)
        kept.liftedness = min(kept.liftedness, merged.liftedness)
        merged.solution = kept
        if merged.fields:
            known, kept.fields = kept.fields or {}, merged.fields | (kept.fields or {})
            kept.span = merged.span
            self._fields(known, merged.fields)
        if merged.constructors:
            seen = kept.constructors or {}
            kept.constructors, kept.span = merged.constructors | seen, merged.span
            self._constructors(seen, merged.constructors)

    def _solve(self, variable: TypeVar, type: Type) -> None:
        if variable.scalars:
            if not (isinstance(type, Prim) and type.scalar in variable.scalars):
                raise _clash(variable, type)
        elif variable.fields:
            if not isinstance(type, Record):
                raise Mismatch
            _require_all(variable.fields, type.fields, "field `{}`")
        elif variable.constructors:
            if not isinstance(type, Sum):
                raise Mismatch
            _require_all(variable.constructors, type.constructors, "constructor `#{}`")
        if type.contents & (HAS_VARIABLE | HAS_NAME):
            type = resolve_types(type)
            _occurs_check(variable, type)
        variable.solution = type
        if variable.fields and isinstance(type, Record):
            self._fields(variable.fields, type.fields)
        if variable.constructors and isinstance(type, Sum):
            self._constructors(variable.constructors, type.constructors)

    def close(self, type: Type | None) -> list[TypeName]:
        """Solves all variables that are left. Those free in `type` become its parameters."""
        for variable in self.variables:
            if variable.solution is None and (variable.fields or variable.constructors):
                what = "record" if variable.fields else "sum"
                raise CompileError(
                    f"the full type of this {what} is not known",
                    variable.span,
                    f"So far it is: {show_unsized(variable)}",
                    "Add a type annotation that names all its "
                    + ("fields." if variable.fields else "constructors."),
                )
        params: list[TypeName] = []
        for free in _leaves(resolve_types(type or UNIT), HAS_VARIABLE):
            if isinstance(free, TypeVar) and free.solution is None and not free.scalars:
                params.append(TypeName(chr(ord("a") + len(params) % 26), free.liftedness))
                free.solution = Named(params[-1])
        for variable in self.variables:
            if variable.solution is None:
                variable.solution = _default(variable)
        return params


def default_numbers(type: Type) -> None:
    """Decides the numeric types in a type as for Python's numbers."""
    for variable in _leaves(resolve_types(type), HAS_VARIABLE):
        if isinstance(variable, TypeVar) and variable.scalars and variable.solution is None:
            variable.wide = True
            variable.solution = _default(variable)


def _default(variable: TypeVar) -> Type:
    if not variable.scalars:
        return UNIT
    preferred = (Scalar.I64 if variable.wide else Scalar.I32, Scalar.F64, *Scalar)
    return PRIMS[next(scalar for scalar in preferred if scalar in variable.scalars)]


def _occurs_check(variable: TypeVar, solution: Type) -> None:
    """The occurs check and the escape check. The type's variables inherit level and liftedness."""
    for part in _leaves(solution, HAS_VARIABLE | HAS_NAME):
        if part is variable:
            raise _because("The type would have to contain itself.")
        if isinstance(part, TypeVar):
            part.level = min(part.level, variable.level)
            part.liftedness = min(part.liftedness, variable.liftedness)
        elif part.name.level > variable.level:
            raise _because(f"The type parameter `{part.name.name}` would escape its function.")


def _because(*hints: str) -> Mismatch:
    return Mismatch(lambda _: hints)


def _require_all(names: Iterable[str], among: Mapping[str, object], what: str) -> None:
    for name in names:
        if name not in among:
            raise _because(
                f"Only one of the two has the {what.format(name)}.", *suggest(name, among)
            )


def _clash(expected: Type, actual: Type) -> Mismatch:
    """Two types that differ at their roots, with the likely fix."""
    match expected, actual:
        case Prim(), Prim():
            conversion = f"{expected.scalar}.{actual.scalar}"
            return _because(f"Nothing converts by itself: use `{conversion}` to convert a value.")
        case (Prim(), TypeVar(scalars=scalars)) | (TypeVar(scalars=scalars), Prim()) if (
            scalars == FLOATS
        ):
            return _because("A number with a point is a float, and nothing converts by itself.")
        case (Prim() | TypeVar(), Array()) | (Array(), Prim() | TypeVar()):
            return _because(
                "One is a scalar where the other is an array. Nothing is broadcast: use `map` or"
                " `map2` to work on each element."
            )
        case Prim() | TypeVar() | Array() | Record(), Arrow():
            return _because("This is a function. Is an argument missing?")
    return Mismatch()
