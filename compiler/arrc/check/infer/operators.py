"""The overloaded operators, whose types the language cannot write."""

from __future__ import annotations

from arrc.check.core import Intrinsic
from arrc.check.types import nodes as ty
from arrc.ir.types import Scalar
from arrc.syntax.tree import Liftedness

_ARITHMETIC = {
    "+": "Addition. Integers wrap around.",
    "-": "Subtraction.",
    "*": "Multiplication.",
    "/": "Division. On integers it rounds down.",
}
_ON_REALS = {
    "%": "Remainder. It has the divisor's sign on integers, and the dividend's on floats.",
    "**": "Power.",
}
_ON_INTEGERS = {
    "//": "Integer division that rounds towards zero.",
    "%%": "The remainder of `//`.",
    "&": "The bits set in both.",
    "|": "The bits set in either.",
    "^": "The bits set in exactly one.",
    "<<": "Shifts towards the high bits.",
    ">>": "Shifts towards the low bits, keeping the sign of a signed integer.",
}
_ORDER = {"<": "Less.", "<=": "Less or equal.", ">": "Greater.", ">=": "Greater or equal."}
_EQUALITY = {"==": "Equal, in every part.", "!=": "Not equal."}
_LOGIC = {
    "&&": "Both. The right operand is evaluated only if the left is true.",
    "||": "Either. The right operand is evaluated only if the left is false.",
}


def _overloaded(
    name: str,
    doc: str | None,
    scalars: ty.Scalars | None,
    arity: int = 2,
    compares: bool = False,
) -> ty.Symbol:
    param = ty.TypeName("t", Liftedness.UNLIFTED, scalars=scalars)
    operand = ty.Named(param)
    type = ty.Arrow(operand, ty.BOOL if compares else operand)
    if arity == 2:
        type = ty.Arrow(operand, type)
    return ty.Symbol(name, None, type, (param,), Intrinsic(name), doc)


NEGATE = _overloaded("negate", None, ty.NUMBERS | ty.COMPLEX, arity=1)
NOT = _overloaded("!", None, ty.INTEGERS | {Scalar.BOOL}, arity=1)

INFIX = {
    symbol.name: symbol
    for symbol in (
        *(_overloaded(name, doc, ty.NUMBERS | ty.COMPLEX) for name, doc in _ARITHMETIC.items()),
        *(_overloaded(name, doc, ty.NUMBERS) for name, doc in _ON_REALS.items()),
        *(_overloaded(name, doc, ty.INTEGERS) for name, doc in _ON_INTEGERS.items()),
        *(_overloaded(name, doc, frozenset(Scalar), compares=True) for name, doc in _ORDER.items()),
        *(_overloaded(name, doc, None, compares=True) for name, doc in _EQUALITY.items()),
        *(
            ty.Symbol(
                name, None, ty.Arrow(ty.BOOL, ty.Arrow(ty.BOOL, ty.BOOL)), (), Intrinsic(name), doc
            )
            for name, doc in _LOGIC.items()
        ),
    )
}
