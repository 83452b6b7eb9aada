"""First-order unification of types, ignoring sizes, and generalisation.

    ?1 -> []?1  with  f32 -> ?2    ->    ?1 = f32, ?2 = []f32

Variables are solved in place, with path compression (union-find). Each has a level, so that a local
function's type parameter cannot escape into a variable from outside it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from arrc.check.errors import Mismatch, plural, suggest
from arrc.check.types import nodes as ty
from arrc.check.types.printer import is_tuple, show_unsized
from arrc.check.types.substitution import Substitution, parts, resolve, resolve_types
from arrc.diagnostics import CompileError, Span
from arrc.ir.types import Scalar
from arrc.syntax.tree import Liftedness


def liftedness_of(type: ty.Type) -> Liftedness:
    """What a type without solved variables may hide."""
    if type.contents & ty.HAS_FUNCTION:
        return Liftedness.LIFTED
    names = (part.name for part in _leaves(type, ty.HAS_NAME) if isinstance(part, ty.Named))
    return max((name.liftedness for name in names), default=Liftedness.UNLIFTED)


def _leaves(type: ty.Type, concerns: int) -> Iterator[ty.Named | ty.TypeVar]:
    pending: list[ty.Argument] = [type]
    while pending:
        part = pending.pop()
        if isinstance(part, ty.Type) and part.contents & concerns:
            if isinstance(part, (ty.Named, ty.TypeVar)):
                yield part
            pending += reversed(list(parts(part)))


class Unifier:
    """The type variables of one definition."""

    def __init__(self) -> None:
        self.variables: list[ty.TypeVar] = []
        self._steps = 0

    @property
    def now(self) -> int:
        """The level of a new type parameter, which no variable so far may stand for."""
        return len(self.variables)

    def fresh(
        self,
        span: Span | None,
        liftedness: Liftedness = Liftedness.LIFTED,
        scalars: ty.Scalars | None = None,
    ) -> ty.TypeVar:
        variable = ty.TypeVar(len(self.variables), span, liftedness, scalars)
        self.variables.append(variable)
        return variable

    def instantiate(self, symbol: ty.Symbol, span: Span) -> tuple[ty.Type, tuple[ty.Argument, ...]]:
        """The type of one use of a symbol, and its arguments, of which the sizes are left out."""
        args = tuple(
            self.fresh(span, param.liftedness, param.scalars)
            if isinstance(param, ty.TypeName)
            else None
            for param in symbol.params
        )
        types = {param: arg for param, arg in zip(symbol.params, args) if arg}
        constrained = [arg for arg in args if arg and arg.scalars]
        for variable in constrained[1:]:
            variable.like = constrained[0]
        return Substitution(types, ty.HAS_NAME).type(resolve_types(symbol.type)), args

    def unify(self, expected: ty.Type, actual: ty.Type) -> None:
        self._steps = 0
        self._unify(expected, actual)

    def _unify(self, expected: ty.Type, actual: ty.Type) -> None:
        expected, actual = resolve(expected), resolve(actual)
        if expected is actual:
            return
        self._steps += 1
        if self._steps > ty.MAX_TYPE_PARTS:
            raise ty.TooLarge(f"a type has more than {ty.MAX_TYPE_PARTS:,} parts")
        match expected, actual:
            case ty.TypeVar(), ty.TypeVar():
                self._merge(expected, actual)
            case ty.TypeVar(), _:
                self._solve(expected, actual)
            case _, ty.TypeVar():
                self._solve(actual, expected)
            case ty.Array(), ty.Array():
                self._unify(expected.element, actual.element)
            case ty.Arrow(), ty.Arrow():
                self._unify(expected.param, actual.param)
                self._unify(expected.result, actual.result)
            case ty.Record(), ty.Record():
                mine, theirs = len(expected.fields), len(actual.fields)
                if mine != theirs and is_tuple(expected.fields) and is_tuple(actual.fields):
                    raise _because(f"One tuple has {plural(mine, 'part')} and the other {theirs}.")
                _require_all(expected.fields, actual.fields, "field `{}`")
                _require_all(actual.fields, expected.fields, "field `{}`")
                self._fields(expected.fields, actual.fields)
            case ty.Sum(), ty.Sum():
                _require_all(expected.constructors, actual.constructors, "constructor `#{}`")
                _require_all(actual.constructors, expected.constructors, "constructor `#{}`")
                self._constructors(expected.constructors, actual.constructors)
            case ty.Named(), ty.Named() if expected.name is actual.name:
                for one, other in zip(expected.args, actual.args):
                    if isinstance(one, ty.Type) and isinstance(other, ty.Type):
                        self._unify(one, other)
            case _:
                raise _clash(expected, actual)

    def _fields(self, some: Mapping[str, ty.Type], others: Mapping[str, ty.Type]) -> None:
        for name, field in some.items():
            if name in others:
                self._unify(field, others[name])

    def _constructors(
        self, some: Mapping[str, tuple[ty.Type, ...]], others: Mapping[str, tuple[ty.Type, ...]]
    ) -> None:
        for name, payload in some.items():
            other = others.get(name, payload)
            if len(other) != len(payload):
                counts = f"{plural(len(payload), 'value')} in one and {len(other)} in the other"
                raise _because(f"Constructor `#{name}` has {counts}.")
            for one, another in zip(payload, other):
                self._unify(one, another)

    def _merge(self, kept: ty.TypeVar, merged: ty.TypeVar) -> None:
        kinds = [(kept.scalars, merged.scalars), (kept.fields, merged.fields)]
        if sum(map(any, [*kinds, (kept.constructors, merged.constructors)])) > 1:
            raise Mismatch
        if merged.scalars:
            scalars = merged.scalars & (kept.scalars or merged.scalars)
            if not scalars:
                raise Mismatch
            kept.scalars, kept.wide = scalars, kept.wide or merged.wide
            kept.like = kept.like or merged.like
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

    def _solve(self, variable: ty.TypeVar, type: ty.Type) -> None:
        if variable.scalars:
            if not ((scalars := ty.scalars_of(type)) and scalars <= variable.scalars):
                raise _clash(variable, type)
        elif variable.fields:
            if not isinstance(type, ty.Record):
                raise Mismatch
            _require_all(variable.fields, type.fields, "field `{}`")
        elif variable.constructors:
            if not isinstance(type, ty.Sum):
                raise Mismatch
            _require_all(variable.constructors, type.constructors, "constructor `#{}`")
        if type.contents & (ty.HAS_VARIABLE | ty.HAS_NAME):
            type = resolve_types(type)
            _occurs_check(variable, type)
        variable.solution = type
        if variable.fields and isinstance(type, ty.Record):
            self._fields(variable.fields, type.fields)
        if variable.constructors and isinstance(type, ty.Sum):
            self._constructors(variable.constructors, type.constructors)

    def close(self, type: ty.Type | None) -> list[ty.TypeName]:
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
        params: list[ty.TypeName] = []
        for free in _leaves(resolve_types(type or ty.UNIT), ty.HAS_VARIABLE):
            if isinstance(free, ty.TypeVar) and free.solution is None and not free.scalars:
                params.append(ty.TypeName(chr(ord("a") + len(params) % 26), free.liftedness))
                free.solution = ty.Named(params[-1])
        for variable in self.variables:
            if variable.solution is None:
                variable.solution = _default(variable)
        return params


def default_numbers(type: ty.Type) -> None:
    """Decides the numeric types in a type as for Python's numbers."""
    for variable in _leaves(resolve_types(type), ty.HAS_VARIABLE):
        if isinstance(variable, ty.TypeVar) and variable.scalars and variable.solution is None:
            variable.wide = True
            variable.solution = _default(variable)


def _default(variable: ty.TypeVar) -> ty.Type:
    if not variable.scalars:
        return ty.UNIT
    if variable.scalars - ty.COMPLEX <= ty.FLOATS and (like := _leader(variable)):
        return default_float(variable.scalars, like)
    preferred = (Scalar.I64 if variable.wide else Scalar.I32, Scalar.F64, *Scalar)
    return ty.PRIMS[next(scalar for scalar in preferred if scalar in variable.scalars)]


def _leader(variable: ty.TypeVar) -> ty.Type | None:
    """The first known type in the chain of those that a variable is `like`."""
    type: ty.Type | None = variable
    seen = set()
    while isinstance(type, ty.TypeVar) and type not in seen:
        seen.add(type)
        type = type.like and resolve(type.like)
        if type and (part := ty.complex_part(type)):
            type = resolve(part)
    return type


def default_float(scalars: ty.Scalars, like: ty.Type) -> ty.Prim:
    """The float type of a result that only an argument decides, by NumPy's rule."""
    like = ty.complex_part(like) or like
    if not (isinstance(like, ty.Prim) and like.scalar.is_float):
        return ty.PRIMS[Scalar.F64]
    return like if like.scalar in scalars else ty.PRIMS[Scalar.F32]


def _occurs_check(variable: ty.TypeVar, solution: ty.Type) -> None:
    """The occurs check and the escape check. The type's variables inherit level and liftedness."""
    for part in _leaves(solution, ty.HAS_VARIABLE | ty.HAS_NAME):
        if part is variable:
            raise _because("The type would have to contain itself.")
        if isinstance(part, ty.TypeVar):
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


def _clash(expected: ty.Type, actual: ty.Type) -> Mismatch:
    """Two types that differ at their roots, with the likely fix."""
    match expected, actual:
        case ty.Prim(), ty.Prim():
            conversion = f"{expected.scalar}.{actual.scalar}"
            return _because(f"Nothing converts by itself: use `{conversion}` to convert a value.")
        case (ty.Prim(), ty.TypeVar(scalars=scalars)) | (
            ty.TypeVar(scalars=scalars),
            ty.Prim(),
        ) if scalars and scalars - ty.COMPLEX == ty.FLOATS:
            return _because("A number with a point is a float, and nothing converts by itself.")
        case (ty.Prim(), ty.Named() as named) | (ty.Named() as named, ty.Prim()) if (
            named.name.scalars == ty.COMPLEX
        ):
            return _because("Nothing converts by itself: use `complex.make x 0`, or `real z`.")
        case (ty.Prim() | ty.TypeVar(), ty.Array()) | (ty.Array(), ty.Prim() | ty.TypeVar()):
            return _because(
                "One is a scalar where the other is an array. Nothing is broadcast: use `map` or"
                " `map2` to work on each element."
            )
        case ty.Prim() | ty.TypeVar() | ty.Array() | ty.Record(), ty.Arrow():
            return _because("This is a function. Is an argument missing?")
    return Mismatch()
