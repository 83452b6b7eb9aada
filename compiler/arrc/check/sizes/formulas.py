"""Size expressions. Their equality is syntactic, as in Futhark: `n + m` is not `m + n`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from typing import TypeGuard

from arrc.check import core
from arrc.check.infer.operators import INFIX
from arrc.check.sizes.witnesses import names_in
from arrc.check.types import nodes as ty
from arrc.check.types.substitution import resolve_size
from arrc.diagnostics import Span

# A larger term is taken as an unknown size, so that types stay small.
MAX_FORMULA_PARTS = 200

_ARITHMETIC: dict[ty.Size, Callable[[int, int], int]] = {
    INFIX["+"]: operator.add,
    INFIX["-"]: operator.sub,
    INFIX["*"]: operator.mul,
    INFIX["/"]: operator.floordiv,
    INFIX["%"]: operator.mod,
}
_INVERTIBLE: dict[Hashable, str] = {INFIX[name]: name for name in "+-*"}


def size_of(term: core.Term) -> ty.Size:
    """The size that a checked term stands for. None if it binds names, or is too large."""
    match term:
        case core.Use(symbol=symbol):
            return ty.Formula(term, symbol, (), term.args) if symbol.params else symbol
        case core.Constant(value=value):
            return int(value) if term.type is ty.I64 else ty.Formula(term, (value, term.type))
        case core.Chain():
            return size_of_chain(term.first, term.links)
        case core.Apply():
            return _node(term, "apply", (term.function, *term.args))
        case core.Project():
            return _node(term, ("project", term.field), (term.record,))
        case core.Index(subscript=subscript):
            shape = tuple(
                (not i.start, not i.end, not i.stride) if isinstance(i, core.Slice) else None
                for i in subscript.indices
            )
            return _node(term, ("index", shape), (term.array, *core.subscript_terms(subscript)))
        case core.Assert() | core.Attributed():
            return size_of(term.body)
        case core.Ascribe():
            return size_of(term.term)
        case core.Section():
            return _node(term, "section", (term.operator, term.operand))
        case core.MakeRecord():
            names = tuple(sorted(term.fields))
            return _node(term, ("record", names), (term.fields[name] for name in names))
        case core.MakeArray():
            return _node(term, "array", term.items)
        case core.Constants():
            return ty.Formula(term, ("constants", term.values))
        case core.Construct():
            return _node(term, ("construct", term.constructor), term.payload)
        case core.Range():
            return _node(term, ("range", term.kind), term.bounds)
        case core.If():
            tests = (part for branch in term.branches for part in (branch.condition, branch.body))
            return _node(term, "if", (*tests, term.otherwise))
        case core.Hole():
            return ty.Formula(term, "hole")
    return None


def size_of_chain(first: core.Term, links: Iterable[core.Link]) -> ty.Size:
    size = size_of(first)
    for link in links:
        if size is None:
            break
        head = core.Apply(link.span, link.operator, (), type=link.type)
        size = _formula(head, "apply", (size_of(link.operator), size, size_of(link.operand)))
    return size


def _node(term: core.Term, key: Hashable, children: Iterable[core.Term]) -> ty.Size:
    return _formula(term, key, tuple(map(size_of, children)))


def _formula(head: core.Term, key: Hashable, operands: tuple[ty.Size, ...]) -> ty.Size:
    weight = sum(map(weight_of, operands))
    return (
        None if None in operands or weight > MAX_FORMULA_PARTS else ty.Formula(head, key, operands)
    )


def weight_of(size: ty.Size) -> int:
    return size.weight if isinstance(size, ty.Formula) else 1


def arithmetic(name: str, left: ty.Size, right: ty.Size, span: Span) -> ty.Size:
    """`left + right` or the like, for a size that the program does not write."""
    function = core.Use(span, INFIX[name], (ty.I64,))
    head = core.Apply(span, function, (), type=ty.I64)
    return _formula(head, "apply", (size_of(function), left, right))


def solve(
    size: ty.Size, value: ty.Size, is_unknown: Callable[[ty.Size], bool]
) -> tuple[ty.Size, ty.Size] | None:
    """The one unknown in a sum, difference or product, and what it is if `size` equals `value`.

    `2 * n + 1 = d` gives `n = (d - 1) / 2`. That rounds, so the caller still compares the sides.
    """
    size = canonical(size)
    if is_unknown(size):
        return size, value
    if not isinstance(size, ty.Formula) or len(size.operands) != 3:
        return None
    function, left, right = size.operands
    name = _INVERTIBLE.get(function.key) if isinstance(function, ty.Formula) else None
    on_left, on_right = (any(map(is_unknown, map(canonical, names_in(x)))) for x in (left, right))
    if name is None or on_left == on_right:
        return None
    inner, other, span = (left, right, size.head.span) if on_left else (right, left, size.head.span)
    if name == "-" and on_right:
        return solve(inner, arithmetic("-", other, value, span), is_unknown)
    inverse = {"+": "-", "-": "+", "*": "/"}[name]
    return solve(inner, arithmetic(inverse, value, other, span), is_unknown)


def with_memo(size: ty.Size, memo: ty.Symbol) -> ty.Size:
    """The same size, known to be the value of `memo`."""
    if isinstance(size, ty.Formula):
        return ty.Formula(size.head, size.key, size.operands, size.args, memo)
    return size


def similar(one: ty.Size, other: ty.Size) -> bool:
    """Whether two formulas differ at most in their operands."""
    return (
        isinstance(one, ty.Formula)
        and isinstance(other, ty.Formula)
        and one.key == other.key
        and len(one.operands) == len(other.operands)
    )


def canonical(size: ty.Size) -> ty.Size:
    """The size, or the original that it copies if that is an ordinary size so far."""
    size = resolve_size(size)
    if isinstance(size, ty.SizeVar) and size.original and size.original.existential is None:
        return size.original
    return size


def is_existential(size: ty.Size) -> bool:
    return isinstance(size, ty.SizeVar) and (size.original or size).existential is not None


def is_open(size: ty.Size) -> TypeGuard[ty.SizeVar]:
    """Whether a canonical size is a variable that can still be solved."""
    return isinstance(size, ty.SizeVar) and not is_existential(size)


def same_size(one: ty.Size, other: ty.Size) -> bool:
    one, other = canonical(one), canonical(other)
    match one, other:
        case ty.Formula(), ty.Formula() if one is not other:
            return similar(one, other) and all(map(same_size, one.operands, other.operands))
        case ty.SizeVar(), ty.SizeVar() if is_existential(one) and one.mention == other.mention:
            return (one.original or one).existential is (other.original or other).existential
    return one == other


def value_of(size: ty.Size, known: Callable[[ty.Symbol], int | None]) -> int | None:
    """The number that a size is, if it is simple arithmetic over `known` symbols."""
    size = resolve_size(size)
    if isinstance(size, ty.Symbol):
        return known(size)
    if not isinstance(size, ty.Formula):
        return size if isinstance(size, int) else None
    function = size.operands[0] if size.key == "apply" else None
    if not (isinstance(function, ty.Formula) and isinstance(function.key, ty.Symbol)):
        return None
    if function.key.name == "length" and function.key.span and function.key.span.source.library:
        length = function.args[0]
        return None if isinstance(length, ty.Type) else value_of(length, known)
    if function.key in _ARITHMETIC and function.args == (ty.I64,):
        values = [value_of(operand, known) for operand in size.operands[1:]]
        numbers = [value for value in values if value is not None]
        if len(numbers) == 2 and (numbers[1] or function.key.name in "+-*"):
            return (reduce(_ARITHMETIC[function.key], numbers) + 2**63) % 2**64 - 2**63
    return None
