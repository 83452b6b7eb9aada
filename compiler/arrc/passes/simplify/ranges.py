"""Range analysis: what is known about integers and conditions at one place in a program.

    parallel (i < n)
      if 0 < i then xs[i - 1] ...        here 0 <= i - 1 < n is provable

An integer whose arithmetic cannot wrap around is a `Linear` form over *symbols*, the integers that
are not. Each symbol has an interval, and inequalities that relate it to older symbols. To prove
that a form is not negative, its newest symbol is eliminated by one of those, and so on, for a
bounded number of steps: a cut-down Fourier-Motzkin elimination. Forms and symbols are worked out
when first asked for.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from arrc.ir import nodes as ir
from arrc.ir import prims as p
from arrc.ir.analysis.linear import Linear
from arrc.ir.types import FALSE, TRUE, ZERO, Atom, Const, Scalar, Var

# No vector in memory is this long, and no loop gets this far.
UNREACHABLE = 1 << 56
PROOF_STEPS = 40
MAX_DEPTH = 12
MAX_RELATIONS = 6

_LIMITS = {t: (int(t.lowest), int(t.highest)) for t in p.INTEGERS}


@dataclass(slots=True)
class _Symbol:
    """Each of `relations` is not negative. The symbol equals one of its `cases`, if it has any:
    the first if `condition` holds."""

    age: int
    low: int
    high: int
    relations: tuple[Linear, ...] = ()
    cases: tuple[Atom, ...] = ()
    condition: Atom | None = None


class Facts:
    def __init__(self, definitions: Mapping[Atom, ir.Op]) -> None:
        self._definitions = definitions
        self._symbols: dict[Var, _Symbol] = {}
        self._forms: dict[Var, Linear] = {}
        self._truths: dict[Atom, bool] = {}
        self._changes: list[tuple[dict[Any, Any], Atom, object]] = []
        self._depth = self._steps = 0

    # Scopes

    def scope(self) -> int:
        return len(self._changes)

    def leave(self, scope: int) -> None:
        """Forgets all that was learnt since `scope` was taken."""
        while len(self._changes) > scope:
            table, key, old = self._changes.pop()
            if old is None:
                del table[key]
            else:
                table[key] = old

    def _set(self, table: dict[Any, Any], key: Atom, value: object) -> None:
        self._changes.append((table, key, table.get(key)))
        table[key] = value

    # Learning

    def admit_argument(self, param: Var) -> None:
        for size in param.shape:
            self._relate(self.form(size))
            if len(param.shape) == 1:
                self._relate(Linear({}, UNREACHABLE) - self.form(size))

    def count_up(self, counter: Var, count: Atom | None) -> None:
        """`counter` runs from 0, and stays below `count`."""
        limit = None if count is None else self.form(count)
        own = self._symbol(counter, 0, UNREACHABLE)
        if limit is not None:
            self._relate(limit - 1)
            self._relate(limit - own - 1)

    def span(self, index: Sequence[Var], space: Sequence[Atom]) -> None:
        for position, size in zip(index, space):
            self._relate(Linear({}, UNREACHABLE) - self.form(size))
            self.count_up(position, size)

    def learn(self, statement: ir.Statement) -> None:
        """What holds once the statement has run."""
        op = statement.op
        if isinstance(op, ir.Assert):
            self.assume(op.condition, True)
        elif isinstance(op, (ir.If, ir.Loop, ir.Parallel, ir.Call)):
            for size in (d for r in statement.results for d in r.shape if d in statement.results):
                limit = self.form(op.space[0]) if isinstance(op, ir.Parallel) else None
                self._relate(self.form(size))
                if limit is not None:
                    self._relate(limit - self.form(size))

    def assume(self, condition: Atom, truth: bool) -> None:
        pending = [(condition, truth)]
        while pending:
            condition, truth = pending.pop()
            if isinstance(condition, Const) or condition in self._truths:
                continue
            self._set(self._truths, condition, truth)
            match self._definitions.get(condition):
                case ir.Apply(p.NOT, (operand,)):
                    pending.append((operand, not truth))
                case ir.Apply(p.AND | p.OR as prim, args) if truth == (prim is p.AND):
                    pending += [(arg, truth) for arg in reversed(args)]
                case ir.Apply(p.LT | p.LE | p.EQ | p.NE as prim, (a, b)) if a.scalar.is_integer:
                    self._assume_order(prim, self.form(b) - self.form(a), truth)
                case ir.If(test, then, otherwise):
                    # The branch that always gives the opposite was not taken, as in `a && b`.
                    opposite = (FALSE if truth else TRUE,)
                    if opposite in (then.results, otherwise.results):
                        pending.append((test, otherwise.results == opposite))

    def _assume_order(self, prim: p.Prim, gap: Linear, truth: bool) -> None:
        if prim is p.LT or prim is p.LE:
            gap -= prim is p.LT
            self._relate(gap if truth else gap * -1 - 1)
            return
        for side in (gap, gap * -1):
            if truth == (prim is p.EQ):
                self._relate(side)
            elif self.holds(side):
                self._relate(side - 1)

    def _relate(self, form: Linear) -> None:
        """Notes that `form` is not negative."""
        if not form.terms:
            return
        highest, newest = self._interval(form)[1], self._newest(form)
        for var, factor in form.terms.items():
            old = self._symbols[var]
            low, high, relations = old.low, old.high, old.relations
            if factor > 0:
                low = max(low, high - highest // factor)
            else:
                high = min(high, low + highest // -factor)
            if var is newest and len(form.terms) > 1:
                relations = (form, *relations[: MAX_RELATIONS - 1])
            if (low, high) != (old.low, old.high) or relations is not old.relations:
                new = _Symbol(old.age, low, high, relations, old.cases, old.condition)
                self._set(self._symbols, var, new)

    # Asking

    def truth(self, condition: Atom) -> bool | None:
        if isinstance(condition, Const):
            return bool(condition.value)
        if (known := self._truths.get(condition)) is not None:
            return known
        op = self._definitions.get(condition)
        return self.compare(op) if isinstance(op, ir.Apply) else None

    def compare(self, op: ir.Apply) -> bool | None:
        """The outcome of a comparison of integers, if it is certain."""
        if op.prim not in (p.LT, p.LE, p.EQ, p.NE) or not op.args[0].scalar.is_integer:
            return None
        gap = self.form(op.args[1]) - self.form(op.args[0])
        if op.prim is p.LT or op.prim is p.LE:
            gap -= op.prim is p.LT
            return True if self.holds(gap) else False if self.holds(gap * -1 - 1) else None
        if self.holds(gap):
            if self.holds(gap - 1):
                return op.prim is p.NE
            return op.prim is p.EQ if self.holds(gap * -1) else None
        return op.prim is p.NE if self.holds(gap * -1 - 1) else None

    def at_most(self, a: Atom, b: Atom) -> bool:
        return self.holds(self.form(b) - self.form(a))

    def below(self, a: Atom, b: Atom) -> bool:
        return self.holds(self.form(b) - self.form(a) - 1)

    def within(self, position: Atom, size: Atom) -> bool:
        return self.at_most(ZERO, position) and self.below(position, size)

    def holds(self, form: Linear) -> bool:
        """Whether `form` is provably not negative."""
        if not self._depth:
            self._steps = PROOF_STEPS
        self._depth += 1
        proved = self._prove(form)
        self._depth -= 1
        return proved

    def _prove(self, goal: Linear) -> bool:
        low, high = self._interval(goal)
        if low >= 0 or high < 0 or self._steps <= 0:
            return low >= 0
        self._steps -= 1
        var = self._newest(goal)
        symbol, factor = self._symbols[var], goal.terms[var]
        for relation in symbol.relations:
            theirs = relation.terms[var]
            if theirs * factor > 0 and self._prove(
                (goal * abs(theirs)).plus(relation, -abs(factor))
            ):
                return True
        if symbol.cases and all(self._prove_case(goal, var, k) for k in range(len(symbol.cases))):
            return True
        end = symbol.low if factor > 0 else symbol.high
        return abs(end) < UNREACHABLE and self._prove(goal.replacing(var, Linear({}, end)))

    def _prove_case(self, goal: Linear, var: Var, case: int) -> bool:
        scope, symbol = self.scope(), self._symbols[var]
        if symbol.condition is not None:
            self.assume(symbol.condition, case == 0)
        proved = self._prove(goal.replacing(var, self.form(symbol.cases[case])))
        self.leave(scope)
        return proved

    def _newest(self, form: Linear) -> Var:
        return max(form.terms, key=lambda var: self._symbols[var].age)

    def _interval(self, form: Linear) -> tuple[int, int]:
        low = high = form.constant
        for var, factor in form.terms.items():
            symbol = self._symbols[var]
            low += factor * (symbol.low if factor > 0 else symbol.high)
            high += factor * (symbol.high if factor > 0 else symbol.low)
        return low, high

    # The meaning of arithmetic

    def form(self, atom: Atom) -> Linear:
        if isinstance(atom, Const):
            return Linear({}, atom.value)
        if (known := self._forms.get(atom)) is not None:
            return known
        op = self._definitions.get(atom)
        if not isinstance(op, ir.Apply) or self._depth > MAX_DEPTH:
            return self._symbol(atom)
        self._depth += 1
        form = self._meaning(atom, op)
        self._depth -= 1
        return form

    def _symbol(
        self,
        var: Var,
        low: float = float("-inf"),
        high: float = float("inf"),
        cases: tuple[Atom, ...] = (),
        condition: Atom | None = None,
    ) -> Linear:
        least, most = _LIMITS[var.scalar]
        interval = int(max(low, least)), int(min(high, most))
        self._set(self._symbols, var, _Symbol(len(self._symbols), *interval, (), cases, condition))
        self._set(self._forms, var, form := Linear({var: 1}))
        return form

    def _fits(self, form: Linear, type: Scalar) -> bool:
        (low, high), (least, most) = self._interval(form), _LIMITS[type]
        return least <= low and high <= most

    def _exactly(self, var: Var, form: Linear) -> Linear:
        if len(form.terms) > MAX_RELATIONS:
            return self._symbol(var)
        if self._fits(form, var.scalar):
            self._set(self._forms, var, form)
            return form
        own = self._symbol(var)
        if self._interval(form)[0] >= _LIMITS[var.scalar][0]:
            self._relate(form - own)  # It can only overflow upwards, which makes it smaller.
        return own

    def _meaning(self, var: Var, op: ir.Apply) -> Linear:
        if op.prim is p.SELECT:
            ends = [end for arg in op.args[1:] for end in self._interval(self.form(arg))]
            return self._symbol(var, min(ends), max(ends), op.args[1:], op.args[0])
        if not op.args[0].scalar.is_integer:
            return (
                self._symbol(var, 0, 1) if op.args[0].scalar is Scalar.BOOL else self._symbol(var)
            )
        if len(op.args) == 2:
            return self._binary(var, op, self.form(op.args[0]), self.form(op.args[1]))
        operand = self.form(op.args[0])
        low, high = self._interval(operand)
        match op.prim:
            case p.CONVERT:
                return self._exactly(var, operand)
            case p.NEG:
                return self._exactly(var, operand * -1)
            case p.ABS if self._fits(operand * -1, op.type):
                return self._symbol(var, 0, max(-low, high))
            case p.POPC | p.CLZ | p.CTZ:
                return self._symbol(var, 0, op.args[0].scalar.bits)
        return self._symbol(var)

    def _binary(self, var: Var, op: ir.Apply, a: Linear, b: Linear) -> Linear:
        (a_low, a_high), (b_low, b_high) = self._interval(a), self._interval(b)
        prim, is_shift = op.prim, not b.terms and 0 <= b.constant < op.type.bits
        relations: list[Linear] = []
        match prim:
            case p.ADD | p.SUB:
                return self._exactly(var, a + b if prim is p.ADD else a - b)
            case p.MUL | p.SHL if not b.terms and (prim is p.MUL or is_shift):
                return self._exactly(var, a * (b.constant if prim is p.MUL else 1 << b.constant))
            case p.MUL:
                corners = [x * y for x in (a_low, a_high) for y in (b_low, b_high)]
                fit = all(self._fits(Linear({}, corner), op.type) for corner in corners)
                return self._symbol(var, min(corners), max(corners)) if fit else self._symbol(var)
            case p.MIN | p.MAX:
                pick, sign = (min, 1) if prim is p.MIN else (max, -1)
                own = self._symbol(var, pick(a_low, b_low), pick(a_high, b_high), op.args)
                relations = [(a - own) * sign, (b - own) * sign]
            case p.ASHR if is_shift and op.type.is_signed:
                return self._quotient(var, a, 1 << b.constant)
            case p.LSHR if is_shift and a_low >= 0:
                return self._quotient(var, a, 1 << b.constant)
            case p.DIV | p.QUOT if b_low >= 0 and (prim is p.DIV or a_low >= 0):
                if not b.terms and b.constant:
                    return self._quotient(var, a, b.constant)
                own = self._symbol(var, min(a_low, 0), max(a_high, 0))
                relations = [a - own] if a_low >= 0 else []
            case p.MOD | p.REM if b_low >= 0 and (prim is p.MOD or a_low >= 0):
                # Nothing may rest on the divisor's check, which goes if the remainder is dead.
                own = self._symbol(var, 0)
                relations = [b - own - (b_low > 0), *([a - own] if a_low >= 0 else [])]
            case p.AND if a_low >= 0 or b_low >= 0:
                own = self._symbol(var, 0)
                relations = [mask - own for mask, low in ((a, a_low), (b, b_low)) if low >= 0]
            case _:
                return self._symbol(var)
        for relation in relations:
            self._relate(relation)
        return own

    def _quotient(self, var: Var, dividend: Linear, divisor: int) -> Linear:
        low, high = self._interval(dividend)
        own = self._symbol(var, low // divisor, high // divisor)
        self._relate(dividend - own * divisor)
        self._relate(own * divisor + (divisor - 1) - dividend)
        return own
