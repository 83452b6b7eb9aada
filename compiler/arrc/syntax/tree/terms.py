"""Types, patterns and expressions."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from arrc.diagnostics import Span


@dataclass(slots=True, eq=False)
class Node:
    span: Span


@dataclass(slots=True, eq=False)
class Ident(Node):
    """A name where it is bound, or the name of a field."""

    name: str


@dataclass(slots=True, eq=False)
class QualName(Node):
    """`a.b.c`, naming a type, a module or a module type."""

    parts: tuple[str, ...]


@dataclass(slots=True, eq=False)
class Attribute(Node):
    """What stands inside `#[...]`. `args` is None without parentheses; a number is its digits."""

    name: str
    args: tuple[Attribute, ...] | None


# Types


class Liftedness(IntEnum):
    """What a type may hide: nothing, sizes (`~`), or sizes and functions (`^`)."""

    UNLIFTED = 0
    SIZE_LIFTED = 1
    LIFTED = 2


@dataclass(slots=True, eq=False)
class SizeParam(Node):
    """`[n]`"""

    name: str


@dataclass(slots=True, eq=False)
class TypeParam(Node):
    """`'t`, `'~t` or `'^t`"""

    name: str
    liftedness: Liftedness


@dataclass(slots=True, eq=False)
class Size(Node):
    """`[exp]`, or `[]` when `exp` is None."""

    exp: Exp | None


@dataclass(slots=True, eq=False)
class NamedType(Node):
    """`i32`, `m.t`, `vector [n] f32`"""

    name: QualName
    args: tuple[Size | TypeExp, ...]


@dataclass(slots=True, eq=False)
class ArrayType(Node):
    size: Size
    element: TypeExp


@dataclass(slots=True, eq=False)
class TupleType(Node):
    items: tuple[TypeExp, ...]


@dataclass(slots=True, eq=False)
class RecordType(Node):
    fields: tuple[tuple[Ident, TypeExp], ...]


@dataclass(slots=True, eq=False)
class SumType(Node):
    constructors: tuple[tuple[Ident, tuple[TypeExp, ...]], ...]


@dataclass(slots=True, eq=False)
class FunctionType(Node):
    """`param -> result`, or `(name: param) -> result`"""

    name: Ident | None
    param: TypeExp
    result: TypeExp


@dataclass(slots=True, eq=False)
class UniqueType(Node):
    """`*type`"""

    type: TypeExp


@dataclass(slots=True, eq=False)
class ExistentialType(Node):
    """`?[n][m].type`"""

    sizes: tuple[SizeParam, ...]
    type: TypeExp


TypeExp = (
    NamedType
    | ArrayType
    | TupleType
    | RecordType
    | SumType
    | FunctionType
    | UniqueType
    | ExistentialType
)

# Patterns


@dataclass(slots=True, eq=False)
class NamePattern(Node):
    name: str


@dataclass(slots=True, eq=False)
class WildcardPattern(Node):
    pass


@dataclass(slots=True, eq=False)
class TuplePattern(Node):
    items: tuple[Pattern, ...]


@dataclass(slots=True, eq=False)
class RecordPattern(Node):
    """`{x}` is read as `{x = x}`, and `{x: t}` as `{x = x: t}`."""

    fields: tuple[tuple[Ident, Pattern], ...]


@dataclass(slots=True, eq=False)
class TypedPattern(Node):
    pattern: Pattern
    type: TypeExp


@dataclass(slots=True, eq=False)
class LiteralPattern(Node):
    """Only here can a literal's value be negative."""

    literal: Literal


@dataclass(slots=True, eq=False)
class ConstructorPattern(Node):
    name: str
    payload: tuple[Pattern, ...]


@dataclass(slots=True, eq=False)
class AttributedPattern(Node):
    attribute: Attribute
    pattern: Pattern


Pattern = (
    NamePattern
    | WildcardPattern
    | TuplePattern
    | RecordPattern
    | TypedPattern
    | LiteralPattern
    | ConstructorPattern
    | AttributedPattern
)

# Expressions


@dataclass(slots=True, eq=False)
class Literal(Node):
    """A number, a character (its code) or a truth value.

    `type` is the suffix, "bool", or None. Without one, `value` is an `int` or a `float` as written.
    Values are not wrapped or rounded to their type, and `-1` is a `Negate` of a literal.
    """

    value: bool | int | float
    type: str | None


@dataclass(slots=True, eq=False)
class StringLiteral(Node):
    value: bytes


@dataclass(slots=True, eq=False)
class Hole(Node):
    """`???`"""


@dataclass(slots=True, eq=False)
class Var(Node):
    """`x`, `(+)`, `(f32.+)` or `a.b.c`. Only scopes tell modules from fields."""

    parts: tuple[str, ...]


@dataclass(slots=True, eq=False)
class Tuple(Node):
    items: tuple[Exp, ...]


@dataclass(slots=True, eq=False)
class Record(Node):
    """`{x}` is read as `{x = x}`."""

    fields: tuple[tuple[Ident, Exp], ...]


@dataclass(slots=True, eq=False)
class Array(Node):
    items: tuple[Exp, ...]


@dataclass(slots=True, eq=False)
class Range(Node):
    """`start..second...end`, where `kind` is "...", "..<" or "..>"."""

    start: Exp
    second: Exp | None
    end: Exp
    kind: str


@dataclass(slots=True, eq=False)
class Construct(Node):
    """`#name payload...`"""

    name: str
    payload: tuple[Exp, ...]


@dataclass(slots=True, eq=False)
class Slice(Node):
    """`start:end:stride`"""

    start: Exp | None
    end: Exp | None
    stride: Exp | None


@dataclass(slots=True, eq=False)
class Subscript(Node):
    """`[i, a:b]`"""

    indices: tuple[Exp | Slice, ...]


# One step into a value: a field, or a subscript.
Step = Ident | Subscript


@dataclass(slots=True, eq=False)
class Project(Node):
    record: Exp
    field: Ident


@dataclass(slots=True, eq=False)
class Index(Node):
    array: Exp
    subscript: Subscript


@dataclass(slots=True, eq=False)
class Change(Node):
    """`with path = value`"""

    path: tuple[Step, ...]
    value: Exp


@dataclass(slots=True, eq=False)
class Update(Node):
    """`target with ... with ...`. `let x[i] = v` is read as `let x = x with [i] = v`."""

    target: Exp
    changes: tuple[Change, ...]


@dataclass(slots=True, eq=False)
class Apply(Node):
    function: Exp
    args: tuple[Exp, ...]


@dataclass(slots=True, eq=False)
class Operation(Node):
    """A link of a `Chain`. Its span starts where the chain does."""

    operator: Var
    operand: Exp


@dataclass(slots=True, eq=False)
class Chain(Node):
    """Infix operators, to be applied strictly from left to right.

    Precedence is already resolved: `a * b + c * d` is `a`, then `* b`, then `+ (c * d)`.
    """

    first: Exp
    operations: tuple[Operation, ...]


@dataclass(slots=True, eq=False)
class Negate(Node):
    operand: Exp


@dataclass(slots=True, eq=False)
class Not(Node):
    operand: Exp


@dataclass(slots=True, eq=False)
class LeftSection(Node):
    """`(operand +)`"""

    operand: Exp
    operator: Var


@dataclass(slots=True, eq=False)
class RightSection(Node):
    """`(+ operand)`"""

    operator: Var
    operand: Exp


@dataclass(slots=True, eq=False)
class PathSection(Node):
    """`(.a.b)`, `(.[i])`"""

    path: tuple[Step, ...]


@dataclass(slots=True, eq=False)
class Lambda(Node):
    params: tuple[Pattern, ...]
    result_type: TypeExp | None
    body: Exp


@dataclass(slots=True, eq=False)
class Ascribe(Node):
    """`exp : type`"""

    exp: Exp
    type: TypeExp


@dataclass(slots=True, eq=False)
class Coerce(Node):
    """`exp :> type`"""

    exp: Exp
    type: TypeExp


@dataclass(slots=True, eq=False)
class Assert(Node):
    condition: Exp
    body: Exp


@dataclass(slots=True, eq=False)
class Attributed(Node):
    attribute: Attribute
    body: Exp


@dataclass(slots=True, eq=False)
class LocalOpen(Node):
    """`module.(body)`"""

    module: QualName
    body: Exp


@dataclass(slots=True, eq=False)
class Branch(Node):
    """`if condition then body`. Its span runs to the end of the whole `If`."""

    condition: Exp
    body: Exp


@dataclass(slots=True, eq=False)
class If(Node):
    branches: tuple[Branch, ...]
    otherwise: Exp


@dataclass(slots=True, eq=False)
class Case(Node):
    pattern: Pattern
    body: Exp


@dataclass(slots=True, eq=False)
class Match(Node):
    subject: Exp
    cases: tuple[Case, ...]


@dataclass(slots=True, eq=False)
class For(Node):
    """`for counter < bound`"""

    counter: NamePattern
    bound: Exp


@dataclass(slots=True, eq=False)
class ForIn(Node):
    pattern: Pattern
    array: Exp


@dataclass(slots=True, eq=False)
class While(Node):
    condition: Exp


@dataclass(slots=True, eq=False)
class Loop(Node):
    """`loop (a, b) for ...` is read as `loop (a, b) = (a, b) for ...`."""

    pattern: Pattern
    initial: Exp
    form: For | ForIn | While
    body: Exp


@dataclass(slots=True, eq=False)
class PatternBinding(Node):
    """`let [n] pattern = value`. In a cell it is a declaration too, if not of a plain name."""

    sizes: tuple[SizeParam, ...]
    pattern: Pattern
    value: Exp
    doc: str | None = None


@dataclass(slots=True, eq=False)
class Definition(Node):
    """A `def`, an `entry` or a top-level `let`; or a local function, which has parameters."""

    name: Ident
    type_params: tuple[SizeParam | TypeParam, ...]
    params: tuple[Pattern, ...]
    result_type: TypeExp | None
    body: Exp
    entry: bool = False
    attributes: tuple[Attribute, ...] = ()
    doc: str | None = None


@dataclass(slots=True, eq=False)
class Let(Node):
    bindings: tuple[PatternBinding | Definition, ...]
    body: Exp


Exp = (
    Literal
    | StringLiteral
    | Hole
    | Var
    | Tuple
    | Record
    | Array
    | Range
    | Construct
    | Project
    | Index
    | Update
    | Apply
    | Chain
    | Negate
    | Not
    | LeftSection
    | RightSection
    | PathSection
    | Lambda
    | Ascribe
    | Coerce
    | Assert
    | Attributed
    | LocalOpen
    | If
    | Match
    | Loop
    | Let
)
