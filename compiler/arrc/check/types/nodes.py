"""The language's types, the sizes in them, and the symbols that have them.

Everything compares by identity. Types are immutable but for the two kinds of variable, which exist
only while a definition is checked. No variable is left in a checked program.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from arrc.diagnostics import CompileError, Span
from arrc.ir.types import Scalar
from arrc.syntax.tree import Liftedness

MAX_TYPE_PARTS = 20_000
MAX_TYPE_DEPTH = 150
MAX_PARAMETERS = 200

# What a type contains, so that a traversal can skip the parts that do not concern it.
HAS_VARIABLE, HAS_SIZE, HAS_NAME, HAS_FUNCTION = 1, 2, 4, 8


# A constraint on a type, like a type class: the scalars that it may be, complex ones among them.
Scalars: TypeAlias = frozenset[Scalar | Literal["complex"]]


class TooLarge(CompileError):
    """A type is past the limits. `errors.within_limits` adds the location."""


class Origin:
    """Where a top-level symbol gets its value. `core` has the four kinds."""


@dataclass(slots=True, eq=False)
class Symbol:
    """A value, named or not. It is generic in `params`; one without an `origin` is local.

    `unknown` says where a size comes from that the program does not name. `level` numbers the local
    symbols and size variables of one definition in the order in which they enter scope.
    """

    name: str
    span: Span | None
    type: Type = field(repr=False)
    params: tuple[Param, ...] = field(default=(), repr=False)
    origin: Origin | None = field(default=None, repr=False)
    doc: str | None = field(default=None, repr=False)
    unknown: str | None = field(default=None, repr=False)
    level: int = field(default=0, repr=False)


# Sizes


@dataclass(slots=True, eq=False)
class Formula:
    """A compound size: the outermost node of `head`, with `operands` in place of its children.

    `core.term_of` builds that term. Two formulas are the same size if their keys and operands are.
    `args` stand in for those of a `Use`. Where `memo` is bound, it already has the value. If only
    symbols can be replaced in it, `symbols` has them all, so that it need not be traversed.
    """

    head: Node
    key: Hashable
    operands: tuple[Size, ...] = ()
    args: tuple[Argument, ...] = ()
    memo: Symbol | None = None
    weight: int = field(init=False)
    symbols: tuple[Symbol, ...] | None = field(init=False)

    def __post_init__(self) -> None:
        self.symbols = _symbols_of(self)
        self.weight = 1 + sum(x.weight if isinstance(x, Formula) else 1 for x in self.operands)
        if self.weight > MAX_TYPE_PARTS:
            raise TooLarge(f"a size has more than {MAX_TYPE_PARTS:,} parts")


def _symbols_of(formula: Formula) -> tuple[Symbol, ...] | None:
    if isinstance(formula.key, Symbol):
        is_operator = formula.key.span is None
        return () if is_operator and all(isinstance(arg, Prim) for arg in formula.args) else None
    found: list[Symbol] = []
    for operand in formula.operands:
        if isinstance(operand, Symbol):
            found.append(operand)
        elif isinstance(operand, Formula) and operand.symbols is not None:
            found += operand.symbols
        elif not isinstance(operand, int):
            return None
    return tuple(dict.fromkeys(found))


@dataclass(slots=True, eq=False)
class SizeVar:
    """A size that is not known yet; `why` says what it is the size of.

    It may depend on `binders`, the parameters of the function types around it. A `lifted` one
    may turn out to be `existential`: different each time a function returns. Each further mention
    of a lifted type argument then has a size of its own, so those are copies of an `original`.
    """

    level: int
    span: Span | None
    why: str
    lifted: bool = False
    binders: tuple[Symbol, ...] = ()
    original: SizeVar | None = None
    mention: int = 0
    existential: Size = None
    solution: Size = None


# None is a size that the type does not know.
Size: TypeAlias = int | Symbol | Formula | SizeVar | None

# Types


@dataclass(slots=True, eq=False)
class _Measured:
    weight: int = field(default=1, init=False, repr=False)
    depth: int = field(default=0, init=False, repr=False)
    contents: int = field(default=0, init=False, repr=False)

    def _measure(self, contents: int, parts: Iterable[Type]) -> None:
        weight, depth = 1, 0
        for part in parts:
            weight += part.weight
            contents |= part.contents
            if part.depth >= depth:
                depth = part.depth + 1
        if weight > MAX_TYPE_PARTS:
            raise TooLarge(f"a type has more than {MAX_TYPE_PARTS:,} parts")
        if depth > MAX_TYPE_DEPTH:
            raise TooLarge(f"a type is nested more than {MAX_TYPE_DEPTH} deep")
        self.weight, self.depth, self.contents = weight, depth, contents


@dataclass(slots=True, eq=False)
class Prim(_Measured):
    """There is one for each scalar type, in `PRIMS`."""

    scalar: Scalar


@dataclass(slots=True, eq=False)
class Array(_Measured):
    size: Size
    element: Type

    def __post_init__(self) -> None:
        self._measure(HAS_SIZE, (self.element,))


@dataclass(slots=True, eq=False)
class Record(_Measured):
    """Its fields are in no particular order. A tuple's are "0", "1", and so on."""

    fields: dict[str, Type]

    def __post_init__(self) -> None:
        self._measure(0, self.fields.values())


@dataclass(slots=True, eq=False)
class Sum(_Measured):
    """Its constructors are in no particular order."""

    constructors: dict[str, tuple[Type, ...]]

    def __post_init__(self) -> None:
        self._measure(0, (item for items in self.constructors.values() for item in items))


# Which parts of a type are marked `*`: all, none, or by field, constructor and payload position.
Uniqueness: TypeAlias = "bool | Mapping[str, Uniqueness]"


@dataclass(slots=True, eq=False)
class Arrow(_Measured):
    """`(binder: param) -> ?[hidden].result`. The `fresh` parts of the result alias nothing."""

    param: Type
    result: Type
    binder: Symbol | None = None
    hidden: tuple[Symbol, ...] = ()
    consumes: bool = False
    fresh: Uniqueness = False

    def __post_init__(self) -> None:
        self._measure(HAS_FUNCTION, (self.param, self.result))
        count, rest = 1, self.result
        while isinstance(rest, Arrow):
            count, rest = count + 1, rest.result
        if count > MAX_PARAMETERS:
            raise TooLarge(
                f"a function has more than {MAX_PARAMETERS} parameters; group them in a record"
            )
        if count > 1:  # A further parameter is not a level of nesting.
            self.depth = max(self.param.depth + 1, self.result.depth)


@dataclass(slots=True, eq=False)
class TypeName:
    """A type parameter, or an abstract type, whose `representation` only the compiler sees.

    The parameter of an overloaded operator or library function can only be one of `scalars`.
    """

    name: str
    liftedness: Liftedness
    representation: Abbreviation | None = None
    scalars: Scalars | None = None
    level: int = 0


@dataclass(slots=True, eq=False)
class Named(_Measured):
    name: TypeName
    args: tuple[Argument, ...] = ()

    def __post_init__(self) -> None:
        types = [arg for arg in self.args if isinstance(arg, Type)]
        self._measure(HAS_NAME | (HAS_SIZE if len(types) < len(self.args) else 0), types)


@dataclass(slots=True, eq=False)
class TypeVar(_Measured):
    """A type that is not known yet, but is one of `scalars`, or has `fields` or `constructors`.

    If nothing else decides among the scalars, a `wide` integer is an i64 and any other an i32,
    and a float has the precision of the type that it is `like`.
    """

    level: int
    span: Span | None
    liftedness: Liftedness = Liftedness.LIFTED
    scalars: Scalars | None = None
    fields: dict[str, Type] | None = None
    constructors: dict[str, tuple[Type, ...]] | None = None
    wide: bool = False
    like: Type | None = None
    solution: Type | None = None

    def __post_init__(self) -> None:
        self.contents = HAS_VARIABLE


Type: TypeAlias = Prim | Array | Record | Sum | Arrow | Named | TypeVar

# What something is generic in, and what is given for that.
Param: TypeAlias = Symbol | TypeName
Argument: TypeAlias = Size | Type


@dataclass(frozen=True, slots=True, eq=False)
class Abbreviation:
    """What a type's name stands for: `?[hidden].type`, given arguments for `params`."""

    type: Type
    params: tuple[Param, ...] = ()
    hidden: tuple[Symbol, ...] = ()
    liftedness: Liftedness = Liftedness.UNLIFTED
    doc: str | None = None


PRIMS = {scalar: Prim(scalar) for scalar in Scalar}
BOOL, I64 = PRIMS[Scalar.BOOL], PRIMS[Scalar.I64]
UNIT = Record({})

FLOATS: Scalars = frozenset(scalar for scalar in Scalar if scalar.is_float)
INTEGERS: Scalars = frozenset(scalar for scalar in Scalar if scalar.is_integer)
SIGNED: Scalars = frozenset(scalar for scalar in Scalar if scalar.is_signed)
NUMBERS = INTEGERS | FLOATS
COMPLEX: Scalars = frozenset(["complex"])

# In the standard library, a type parameter with one of these names is constrained by it.
CLASSES: dict[str, Scalars] = {
    "scalar": frozenset(Scalar),
    "number": NUMBERS | COMPLEX,
    "real": NUMBERS,
    "integer": INTEGERS,
    "inexact": FLOATS | COMPLEX,
    "float": FLOATS,
    "part": FLOATS - {Scalar.F16},
}

_PART = TypeName("part", Liftedness.UNLIFTED, scalars=CLASSES["part"])
_PAIR = Abbreviation(Record({"0": Named(_PART), "1": Named(_PART)}), (_PART,))
_COMPLEX = TypeName("complex", Liftedness.UNLIFTED, _PAIR, COMPLEX)
COMPLEX_TYPE = Abbreviation(
    Named(_COMPLEX, (Named(_PART),)),
    (_PART,),
    doc="Complex numbers with parts of type `f32` or `f64`. Literals, `+`, `-`, `*`, `/` and `==`\n"
    "work on them, and Python sees them as `complex64` and `complex128`.",
)


@dataclass(frozen=True, slots=True)
class Witness:
    """`size` is that dimension of the part of a value at `path`; or, without one, the value itself.

    A step is a field, or a constructor with a position in its payload. Steps reach through arrays,
    whose dimensions all count: in `[n]{x: [m]f32}`, `m` is dimension 1 at the path `("x",)`.
    """

    size: Symbol
    path: tuple[str | tuple[str, int], ...] = ()
    dimension: int | None = None


@dataclass(slots=True, eq=False)
class Node:
    """A term or pattern of `core`. It is declared here because sizes are terms."""

    span: Span = field(repr=False)
    type: Type = field(default=UNIT, kw_only=True, repr=False)
    exposes: tuple[Witness, ...] = field(default=(), kw_only=True, repr=False)


def tuple_type(items: Iterable[Type]) -> Record:
    return Record({str(k): item for k, item in enumerate(items)})


def complex_type(part: Type) -> Named:
    return Named(_COMPLEX, (part,))


def complex_part(type: Type) -> Type | None:
    """The type of a complex type's two parts; None for any other type."""
    part = type.args[0] if isinstance(type, Named) and type.name.scalars == COMPLEX else None
    return part if isinstance(part, Type) else None


def scalars_of(type: Type) -> Scalars | None:
    """The scalars that a type may be; None unless it is surely one."""
    if isinstance(type, Prim):
        return frozenset([type.scalar])
    return type.name.scalars if isinstance(type, Named) else None


def is_scalar(type: Type) -> bool:
    return isinstance(type, Prim) or (isinstance(type, Named) and bool(type.name.scalars))


def size_symbol(name: str, span: Span | None, unknown: str | None = None, level: int = 0) -> Symbol:
    return Symbol(name, span, I64, unknown=unknown, level=level)


def as_argument(param: Param) -> Argument:
    return Named(param) if isinstance(param, TypeName) else param


def components(type: Record | Sum) -> Mapping[str, Type]:
    """The fields of a record; or the constructors of a sum, each with its payload as a tuple."""
    if isinstance(type, Record):
        return type.fields
    return {name: tuple_type(payload) for name, payload in type.constructors.items()}


def unique_at(unique: Uniqueness, component: str) -> Uniqueness:
    return unique if isinstance(unique, bool) else unique.get(component, False)


def is_unique(unique: Uniqueness, type: Type) -> bool:
    """Whether some part of a type that may hold an array is marked `*`."""
    if not unique:
        return False
    if isinstance(type, (Record, Sum)):
        return any(
            is_unique(unique_at(unique, name), part) for name, part in components(type).items()
        )
    return isinstance(type, (Array, Named)) and not is_scalar(type)
