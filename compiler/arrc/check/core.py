"""The core language that elaboration leaves: typed terms, with each name resolved to a `Symbol`.

No module is left. A parametric module is checked anew each time it is applied, an ascription makes
symbols that are `Defined` as uses of the ones behind them, and an abstract type carries its
representation. So a program is just its entry points' symbols, and whatever their terms use.

How to evaluate it:

- A *frame* binds local symbols to values, and type parameters to types. Symbols are never bound
  twice, so one mutable frame serves a whole function body, `let`s included. A call, a branch and a
  loop body each get a new frame, inside the one in which their text stands.
- `Use` of a symbol with an `origin`, or of a `LocalFunction`, evaluates its body in a new frame, in
  which `symbol.params` are bound to `args`. Bind them *lazily*, each with the frame of the use:
  most are never needed, and some cannot be computed. A `Defined` symbol without `params` is a
  constant, to be evaluated once.
- A size is an `int`, a `Symbol` (evaluated as a `Use` of it is), a `Formula` (its `memo` if that is
  bound, else `term_of` it) or None. None, or a local symbol with no binding, is a size that the
  type does not know: any will do in a blank value, and there is nothing to check it against.
- Sizes that the program does not compute are read off values. After evaluating any term or link,
  bind what it `exposes` in the current frame; after matching a pattern, bind what that `exposes`.
  A size parameter that a pattern exposes replaces the lazy argument.
- Arguments are evaluated from last to first and the function after them; in a `Chain`, the operator
  after its operands. Only so is every size known before a type mentions it.
- A `Named` type is a parameter, found in the frame, or abstract: see `substitution.represent`.
- An array may still be needed after it is consumed: a cell's top-level arrays are free to consume,
  and Futhark's rules, which the checker follows, miss some aliases. Consume a copy of those.

Every term has its `type`, but only where a node's docstring mentions it is that free of variables.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias, cast

from arrc.check.types.nodes import (
    Argument,
    Formula,
    Origin,
    Size,
    SizeVar,
    Symbol,
    Type,
    Uniqueness,
)
from arrc.check.types.nodes import Node as Node
from arrc.check.types.nodes import Witness as Witness
from arrc.diagnostics import Span
from arrc.ir.types import Number
from arrc.syntax.tree import Attribute


@dataclass(slots=True, eq=False)
class Annotation:
    """A type as the program wrote it. Only the checker reads it.

    `anonymous` sizes are left to inference, and `formulas` are the sizes that need checking.
    """

    span: Span
    type: Type
    unique: Uniqueness
    anonymous: tuple[Symbol, ...]
    formulas: tuple[tuple[SizeVar, Term], ...]


# Terms that patterns have too


@dataclass(slots=True, eq=False)
class Constant(Node):
    """A scalar of `type`. The value is not yet wrapped, rounded or converted to it."""

    value: Number


# Patterns


@dataclass(slots=True, eq=False)
class Bind(Node):
    """A name, or `_` if there is no symbol."""

    symbol: Symbol | None


@dataclass(slots=True, eq=False)
class Fields(Node):
    fields: dict[str, Pattern]


@dataclass(slots=True, eq=False)
class Variant(Node):
    constructor: str
    payload: tuple[Pattern, ...]


@dataclass(slots=True, eq=False)
class Annotated(Node):
    """Matches as `pattern` does."""

    pattern: Pattern
    annotation: Annotation


Pattern: TypeAlias = Bind | Fields | Variant | Annotated | Constant

# Terms


@dataclass(slots=True, eq=False)
class Constants(Node):
    """A string, or an array of literals. Its `type` is an array of scalars."""

    values: tuple[Number, ...]


@dataclass(slots=True, eq=False)
class Use(Node):
    """`args` has a type or a size for each of the symbol's `params`."""

    symbol: Symbol
    args: tuple[Argument, ...] = ()


@dataclass(slots=True, eq=False)
class SizeValue(Node):
    """An operand of a formula. It need not be an i64, unless it is an `int`."""

    size: Size


@dataclass(slots=True, eq=False)
class Hole(Node):
    """Fails when it runs, where a value of `type` is expected."""


@dataclass(slots=True, eq=False)
class MakeRecord(Node):
    fields: dict[str, Term]


@dataclass(slots=True, eq=False)
class MakeArray(Node):
    """If there are no items, `type` gives the shape."""

    items: tuple[Term, ...]


@dataclass(slots=True, eq=False)
class Construct(Node):
    """`type` gives the other constructors' payloads."""

    constructor: str
    payload: tuple[Term, ...]


@dataclass(slots=True, eq=False)
class Range(Node):
    """`start..second...end`, where `kind` is "...", "..<" or "..>"."""

    start: Term
    second: Term | None
    end: Term
    kind: str

    @property
    def bounds(self) -> list[Term]:
        return [bound for bound in (self.start, self.second, self.end) if bound]


@dataclass(slots=True, eq=False)
class Project(Node):
    record: Term
    field: str


@dataclass(slots=True, eq=False)
class Slice:
    start: Term | None
    end: Term | None
    stride: Term | None


@dataclass(slots=True, eq=False)
class Subscript:
    """A slice has i64s, but an index may be any signed integer."""

    span: Span
    indices: tuple[Term | Slice, ...]


@dataclass(slots=True, eq=False)
class Index(Node):
    array: Term
    subscript: Subscript


@dataclass(slots=True, eq=False)
class Change:
    span: Span
    path: tuple[str | Subscript, ...]
    value: Term


@dataclass(slots=True, eq=False)
class Update(Node):
    """All subscripts and values are evaluated before the target is, and before any change is made.

    That a value has the shape of the slice that it replaces is left to be checked at run time.
    """

    target: Term
    changes: tuple[Change, ...]


@dataclass(slots=True, eq=False)
class Apply(Node):
    """`-x` and `!x` apply the intrinsics "negate" and "!", and `(x +)` is `(+) x`."""

    function: Term
    args: tuple[Term, ...]
    is_section: bool = False


@dataclass(slots=True, eq=False)
class Section(Node):
    """`(+ operand)`: the function that takes the operator's first argument."""

    operator: Term
    operand: Term


@dataclass(slots=True, eq=False)
class Link(Node):
    """Applies the operator to the value so far and the operand. Its span starts with the chain."""

    operator: Term
    operand: Term


@dataclass(slots=True, eq=False)
class Chain(Node):
    """The operand of the intrinsics "&&" and "||" is evaluated only if it is needed."""

    first: Term
    links: tuple[Link, ...]


@dataclass(slots=True, eq=False)
class Lambda(Node):
    params: tuple[Pattern, ...]
    body: Term
    result: Annotation | None = None


@dataclass(slots=True, eq=False)
class Ascribe(Node):
    """The value of `term`. If it `coerces`, that must be checked to have the sizes in `type`."""

    term: Term
    annotation: Annotation
    coerces: bool


@dataclass(slots=True, eq=False)
class Assert(Node):
    condition: Term
    body: Term


@dataclass(slots=True, eq=False)
class Attributed(Node):
    attribute: Attribute
    body: Term


@dataclass(slots=True, eq=False)
class Branch(Node):
    """What it `exposes` is of no use outside it, and may be ignored."""

    condition: Term
    body: Term


@dataclass(slots=True, eq=False)
class If(Node):
    branches: tuple[Branch, ...]
    otherwise: Term


@dataclass(slots=True, eq=False)
class Match(Node):
    """Some case always matches."""

    subject: Term
    cases: tuple[tuple[Pattern, Term], ...]


@dataclass(slots=True, eq=False)
class For:
    counter: Symbol
    bound: Term


@dataclass(slots=True, eq=False)
class ForIn:
    pattern: Pattern
    array: Term


@dataclass(slots=True, eq=False)
class While:
    condition: Term


@dataclass(slots=True, eq=False)
class Loop(Node):
    """The pattern `exposes` the sizes that may change from one iteration to the next."""

    pattern: Pattern
    initial: Term
    form: For | ForIn | While
    body: Term


@dataclass(slots=True, eq=False)
class Binding:
    """`let [sizes] pattern = value`. The pattern `exposes` the sizes."""

    sizes: tuple[Symbol, ...]
    pattern: Pattern
    value: Term


@dataclass(slots=True, eq=False)
class LocalFunction:
    symbol: Symbol
    body: Lambda


@dataclass(slots=True, eq=False)
class Let(Node):
    bindings: tuple[Binding | LocalFunction, ...]
    body: Term


Term: TypeAlias = (
    Constant
    | Constants
    | Use
    | SizeValue
    | Hole
    | MakeRecord
    | MakeArray
    | Construct
    | Range
    | Project
    | Index
    | Update
    | Apply
    | Section
    | Chain
    | Lambda
    | Ascribe
    | Assert
    | Attributed
    | If
    | Match
    | Loop
    | Let
)

# Where top-level symbols get their values


@dataclass(frozen=True, slots=True, eq=False)
class Defined(Origin):
    """A function's `body` is a `Lambda`. `recursion` is where it uses itself, if it does.

    `constraints` tell a caller which lines of the body tie down its parameters' sizes.
    """

    body: Term
    attributes: tuple[Attribute, ...] = ()
    in_cell: bool = False
    recursion: Span | None = None
    constraints: tuple[tuple[str, Span], ...] = ()


def size_constraints(function: Symbol) -> tuple[str, ...]:
    facts = function.origin.constraints if isinstance(function.origin, Defined) else ()
    return tuple(f"{fact}, because of {site}:\n{site.excerpt()}" for fact, site in facts)


@dataclass(frozen=True, slots=True)
class Intrinsic(Origin):
    """A `val` of the prelude such as "map", a module's such as "f32.sqrt", or an operator."""

    name: str


@dataclass(frozen=True, slots=True, eq=False)
class SizeOf(Origin):
    """A size in the type of a top-level value, to be read off that value."""

    value: Symbol
    witness: Witness | None


@dataclass(frozen=True, slots=True, eq=False)
class Foreign(Origin):
    """A value from Python. The checker looks into `value` only if it is a number.

    The sizes in `type` are the actual ones, as `int`s. Without a type, a number takes any that
    fits, and a function must be `foreign.Traced`.
    """

    value: object
    type: Type | None = None


def final(term: Term) -> Term:
    """The term that gives the value, after any `let`s."""
    return final(term.body) if isinstance(term, Let) else term


def controlling(form: For | ForIn | While) -> Term:
    """The bound, array or condition of a loop."""
    if isinstance(form, While):
        return form.condition
    return form.bound if isinstance(form, For) else form.array


def subscript_terms(subscript: Subscript) -> Iterator[Term]:
    for index in subscript.indices:
        if isinstance(index, Slice):
            yield from (part for part in (index.start, index.end, index.stride) if part)
        else:
            yield index


def change_terms(change: Change) -> Iterator[Term]:
    for step in change.path:
        if isinstance(step, Subscript):
            yield from subscript_terms(step)
    yield change.value


def term_of(formula: Formula) -> Term:
    """The term that computes a formula."""
    head = cast(Term, replace(formula.head, exposes=()))
    operands = (SizeValue(head.span, size) for size in formula.operands)

    def optional(term: Term | None) -> Term | None:
        return next(operands) if term else None

    def index(old: Term | Slice) -> Term | Slice:
        if isinstance(old, Slice):
            return Slice(optional(old.start), optional(old.end), optional(old.stride))
        return next(operands)

    match head:
        case Use():
            head.args = formula.args
        case Apply():
            head.function, head.args = next(operands), tuple(operands)
        case Section():
            head.operator, head.operand = operands
        case MakeRecord():
            head.fields = dict(zip(sorted(head.fields), operands))
        case MakeArray():
            head.items = tuple(operands)
        case Construct():
            head.payload = tuple(operands)
        case Range():
            head.start, head.second, head.end = next(operands), optional(head.second), *operands
        case Project():
            head.record = next(operands)
        case Index(subscript=old):
            head.array = next(operands)
            head.subscript = Subscript(old.span, tuple(map(index, old.indices)))
        case If():
            head.branches = tuple(
                Branch(old.span, next(operands), next(operands)) for old in head.branches
            )
            head.otherwise = next(operands)
    return head
