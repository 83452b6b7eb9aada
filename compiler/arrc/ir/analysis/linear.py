"""Linear (affine) forms such as `2 * i - n + 1`, in unbounded integers."""

from __future__ import annotations

from dataclasses import dataclass

from arrc.ir.types import Var


@dataclass(slots=True)
class Linear:
    """Treated as immutable. No coefficient in `terms` is zero."""

    terms: dict[Var, int]
    constant: int = 0

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        """This, and `factor` times the other."""
        terms = self.terms.copy()
        for var, coefficient in other.terms.items():
            if total := terms.get(var, 0) + factor * coefficient:
                terms[var] = total
            else:
                terms.pop(var, None)
        return Linear(terms, self.constant + factor * other.constant)

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.constant + other)
        return self.plus(other)

    def __sub__(self, other: Linear | int) -> Linear:
        return self + -other if isinstance(other, int) else self.plus(other, -1)

    def __mul__(self, factor: int) -> Linear:
        return self if factor == 1 else Linear({}).plus(self, factor)

    def replacing(self, var: Var, value: Linear) -> Linear:
        return self.plus(value - Linear({var: 1}), self.terms[var])
