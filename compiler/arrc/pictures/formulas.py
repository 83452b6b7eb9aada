"""Forward substitution for display: scalar statements as the expressions a person would write.

    t1 = xs[i]
    t2 = t1 * t1      is shown as    y = xs[i] * xs[i] + 1
    y = t2 + 1

Only variables that the user did not name are substituted, and only while the text stays short.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from arrc.ir import nodes as ir
from arrc.ir import prims
from arrc.ir.printer import Printer, output_name
from arrc.ir.traverse import free_vars, parts
from arrc.ir.types import BOOL, ONE, ZERO, Atom, Const, Var
from arrc.pictures.history import Snapshot, subscripted

CONDITIONAL, APPLICATION, ATOMIC = 0, 10, 11
_LEVELS = ("||", "&&", "== != < <=", "& | ^", "<< >> >>>", "+ -", "* / % // %%", "**")
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS, 1) for op in ops.split()}
_LOGICAL = {prims.AND: "&&", prims.OR: "||"}

MAX_FOLDED = 38  # Characters of an expression that takes the place of its one use.
MAX_REPEATED = 9  # Likewise, of several uses.


@dataclass(frozen=True, slots=True)
class Formula:
    text: str
    precedence: int = ATOMIC

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def is_formula(statement: ir.Statement) -> bool:
    """Whether a statement is one scalar operation."""
    kinds = (ir.Apply, ir.Same, ir.Index, ir.Call, ir.Assert, ir.Trace)
    return isinstance(statement.op, kinds) and not any(r.is_array for r in statement.results)


def output_word(output: ir.Output) -> str:
    return output_name(output).removesuffix("_comm").replace("_", " ")


def local_uses(body: ir.Body) -> Counter[Var]:
    """How often the body's own statements use each variable that no inner body does."""
    uses = Counter(result for result in body.results if isinstance(result, Var))
    inner: set[Var] = set()
    for statement in body.statements:
        for part in parts(statement.op):
            if isinstance(part, Var):
                uses[part] += 1
            else:
                inner.update(free_vars(part))
    return Counter({var: count for var, count in uses.items() if var not in inner})


class Formulas(Printer):
    """A printer in which a variable that was `fold`ed stands for its expression."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self.names.update(snapshot.names())
        self.taken = set(self.names.values())
        self.folded: dict[Var, tuple[Formula, list[Var]]] = {}

    def name(self, named: Var | ir.Function, unnamed: str = "") -> str:
        while named not in self.names:
            base = named.name or unnamed or "t"
            self.uses[base] += 1
            is_plain = self.uses[base] == 1 and (named.name or unnamed)
            name = base if is_plain else subscripted(base, self.uses[base])
            if name not in self.taken:
                self.names[named] = name
        return self.names[named]

    def name_indices(self, indices: Iterable[Var]) -> None:
        for index in indices:
            self.name(index, min("ijkl", key=self.uses.__getitem__))

    def name_operands(self, operator: ir.Body) -> list[str]:
        half = len(operator.params) // 2
        return [self.name(p, "a" if k < half else "b") for k, p in enumerate(operator.params)]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The names that are given meanwhile, but for temporaries', can be given again."""
        outer = self.uses.copy()
        yield
        outer["t"], self.uses = self.uses["t"], outer

    def atom(self, atom: Atom) -> str:
        return self.formula(atom).text

    def formula(self, atom: Atom) -> Formula:
        if isinstance(atom, Const):
            number = str(atom.type.dtype.type(atom.value)).lower()
            return Formula(number, _PRECEDENCE["*"] if number[0] == "-" else ATOMIC)
        return self.folded[atom][0] if atom in self.folded else Formula(self.name(atom))

    def inputs(self, atoms: Iterable[Atom]) -> list[Var]:
        """The variables that the text of these atoms names."""
        found = (
            var
            for atom in atoms
            if isinstance(atom, Var)
            for var in (self.folded[atom][1] if atom in self.folded else [atom])
        )
        return list(dict.fromkeys(found))

    def fold(self, var: Var, formula: Formula, operands: Iterable[Atom], uses: int) -> bool:
        """Lets `formula` stand for a variable that has no name, if that reads well."""
        if var.name or not uses or len(formula.text) > (MAX_FOLDED if uses == 1 else MAX_REPEATED):
            return False
        self.folded[var] = formula, self.inputs(operands)
        return True

    def expression(self, op: ir.Op) -> Formula:
        """An operation that has no bodies."""
        match op:
            case ir.Same(value):
                return self.formula(value)
            case ir.Apply():
                return self._primitive(op)
            case ir.Call(function, args):
                return self._application(self.name(function), args)
            case ir.Index(array, ()) if not array.shape:
                return Formula(f"{self.name(array)}[]")
            case ir.Index():
                return Formula(self.head(op))
            case ir.Assert(condition):
                return self._application("assert", [condition])
            case ir.Replicate(count, value):
                return self._application("replicate", [count, value])
            case ir.Transpose(array, (1, 0, *rest)) if rest == sorted(rest):
                return self._application("transpose", [array])
            case _:
                return Formula(self.head(op), CONDITIONAL)

    def conditional(self, condition: Atom, then: Atom, otherwise: Atom) -> Formula:
        if otherwise == Const(BOOL, False):
            return self._infix(condition, "&&", then)
        if then == Const(BOOL, True):
            return self._infix(condition, "||", otherwise)
        test, first = (self.formula(atom).within(CONDITIONAL + 1) for atom in (condition, then))
        return Formula(f"if {test} then {first} else {self.atom(otherwise)}", CONDITIONAL)

    def subscripts(self, subscripts: Iterable[ir.Subscript]) -> str:
        return f"[{', '.join(map(self._subscript, subscripts))}]"

    def _subscript(self, subscript: ir.Subscript) -> str:
        if not isinstance(subscript, ir.Slice):
            return self.atom(ir.position(subscript))
        if (subscript.start, subscript.step) == (ZERO, ONE):
            return f":{self.atom(subscript.count)}"
        return super().subscripts([subscript])[1:-1]

    def _primitive(self, op: ir.Apply) -> Formula:
        prim, args = op.prim, op.args
        if prim is prims.SELECT:
            return self.conditional(*args)
        if prim.name in _PRECEDENCE:
            symbol = _LOGICAL.get(prim, prim.name) if op.type is BOOL else prim.name
            return self._infix(args[0], symbol, args[1])
        if prim in (prims.NEG, prims.NOT):
            sign = "-" if prim is prims.NEG else "!"
            return Formula(sign + self.formula(args[0]).within(APPLICATION), _PRECEDENCE["*"])
        name = f"{op.type}.{args[0].scalar}" if prim is prims.CONVERT else prim.name
        return self._application(name, args)

    def _infix(self, left: Atom, symbol: str, right: Atom) -> Formula:
        level = _PRECEDENCE[symbol]
        first, second = self.formula(left).within(level), self.formula(right).within(level + 1)
        return Formula(f"{first} {symbol} {second}", level)

    def _application(self, name: str, args: Iterable[Atom]) -> Formula:
        words = [name, *(self.formula(arg).within(ATOMIC) for arg in args)]
        return Formula(" ".join(words), APPLICATION)
