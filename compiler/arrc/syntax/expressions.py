"""Parses expressions, with precedence climbing for infix operators.

a + b * c - d    ->    Chain(a, [+ Chain(b, [* c]), - d])
"""

from __future__ import annotations

from functools import lru_cache
from typing import assert_never

from arrc.diagnostics import CompileError
from arrc.syntax import lexer, tree
from arrc.syntax.lexer import Token
from arrc.syntax.patterns import LITERALS, SQUARE, PatternParser

# Loosest first. An operator binds like the longest of these that it starts with.
_LEVELS = (
    ".. ... ..< ..>",
    "`",
    "with",
    "|>",
    "<|",
    "||",
    "&&",
    "<= >= < > == != ! =",
    "& ^ |",
    "<< >>",
    "+ -",
    "* / %",
    "**",
)
_PRECEDENCE = {text: level for level, row in enumerate(_LEVELS, 1) for text in row.split()}
_RANGE, _WITH, _PIPE_LEFT = _PRECEDENCE[".."], _PRECEDENCE["with"], _PRECEDENCE["<|"]
_PREFIX = len(_LEVELS) + 1

_RANGE_ENDS = ("...", "..<", "..>")
_INFIX_KINDS = frozenset({"`", "with", "..", *_RANGE_ENDS})
_ATOM_STARTS = LITERALS | {"name", "(", "[", "{", "string", "constructor", "???"}
_ARGUMENT_STARTS = _ATOM_STARTS | {"\\"}
_SLICE_PART_ENDS = (":", ",", "]")


@lru_cache(256)
def _split_operator(text: str) -> tuple[tuple[str, ...], int]:
    """The parts of a possibly qualified operator, and its precedence."""
    qualifier = text.rstrip("+-*/%=!><|&^.")
    symbol = text[len(qualifier) + 1 :] if qualifier else text
    level = _PRECEDENCE.get(symbol[:2]) or _PRECEDENCE[symbol[0]]
    return (*filter(None, qualifier.split(".")), symbol), level


class ExpressionParser(PatternParser):
    def expression(self) -> tree.Exp:
        first = self.token
        return self._ascribed(self._infix(), first)

    def _ascribed(self, exp: tree.Exp, first: Token) -> tree.Exp:
        while self.kind in (":", ":>"):
            self.deepen()
            node = tree.Ascribe if self.advance().kind == ":" else tree.Coerce
            type = self.type()
            exp = node(self.since(first), exp, type)
        return exp

    # Operators

    def _infix(self, lowest: int = _RANGE) -> tree.Exp:
        """An operand and the operators after it that bind at least as tightly as `lowest`."""
        first, outer = self.token, self.enter()
        exp = self._operand()
        while (level := self._next_precedence()) >= lowest:
            if level == _RANGE:
                exp = self._range(exp, first)
            elif level == _WITH:
                exp = self._update(exp, first)
            else:
                operations = []
                while level >= lowest and level not in (_RANGE, _WITH):
                    operator = self._operator()
                    operand = self._infix(level if level == _PIPE_LEFT else level + 1)
                    operations.append(tree.Operation(self.since(first), operator, operand))
                    level = self._next_precedence()
                exp = tree.Chain(self.since(first), exp, tuple(operations))
        self.leave(outer)
        return exp

    def _next_precedence(self) -> int:
        """That of the next token, or 0 if it is no infix operator here."""
        if self.kind != "operator" and self.kind not in _INFIX_KINDS:
            return 0
        if self._ends_section():
            return 0
        if self.kind != "operator":
            return _PRECEDENCE[self.kind]
        token = self.token
        if token.text == "-" and self.at_new_item() and self.peek().start == token.end:
            return 0
        return _split_operator(token.text)[1]

    def _ends_section(self) -> bool:
        length = 1
        if self.kind == "`":
            while self.peek(length).kind in ("name", "."):
                length += 1
            length += 1
        return self.peek(length).kind == ")"

    def _operator(self) -> tree.Var:
        first = self.token
        if self.accept("`"):
            name = self.before(self.qualified_name, "`")
            return tree.Var(name.span, name.parts)
        self.expect("operator", "`)`")
        return tree.Var(self.span_of(first), _split_operator(first.text)[0])

    def _range(self, start: tree.Exp, first: Token) -> tree.Exp:
        self.deepen()
        second = self._infix(_RANGE + 1) if self.accept("..") else None
        if self.kind not in _RANGE_ENDS:
            raise CompileError(
                "this range has no end",
                self.since(first),
                "Write `a..<b` to leave `b` out, or `a...b` to include it; a slice is `xs[a:b]`.",
            )
        kind = self.advance().kind
        end = self._infix(_RANGE + 1)
        return tree.Range(self.since(first), start, second, end, kind)

    def _update(self, target: tree.Exp, first: Token) -> tree.Exp:
        self.deepen()
        changes = []
        while self.accept("with"):
            start = self.token
            path = self.before(self._loose_path, "=")
            value = self._infix(_WITH + 1)
            changes.append(tree.Change(self.since(start), path, value))
        return tree.Update(self.since(first), target, tuple(changes))

    def _operand(self) -> tree.Exp:
        first = self.token
        match self.kind:
            case "if":
                return self._if()
            case "let":
                return self.let_body([], first)
            case "loop":
                return self._loop()
            case "match":
                return self._match()
            case "\\":
                return self._lambda()
            case "assert":
                self.advance()
                condition, body = self._atom(), self.expression()
                return tree.Assert(self.since(first), condition, body)
            case "#[":
                attribute, body = self.attribute(), self.expression()
                return tree.Attributed(self.since(first), attribute, body)
            case "!" | "operator" if first.text in ("!", "-"):
                self.advance()
                operand = self._infix(_PREFIX)
                return (tree.Not if first.text == "!" else tree.Negate)(self.since(first), operand)
        head, args = self._atom(), []
        while self.continues_with(_ARGUMENT_STARTS):
            args.append(self._lambda() if self.kind == "\\" else self._atom())
        if not args:
            return head
        if isinstance(head, tree.Construct) and first.kind == "constructor":
            return tree.Construct(self.since(first), head.name, tuple(args))
        return tree.Apply(self.since(first), head, tuple(args))

    # Atoms

    def _atom(self) -> tree.Exp:
        first = self.token
        exp = self._parenthesised() if self.kind == "(" else self._primary()
        while self.kind in (".", "subscript"):
            self.deepen()
            if self.kind == "subscript":
                subscript = self._subscript()
                exp = tree.Index(self.since(first), exp, subscript)
            elif isinstance(exp, tree.Var) and self.peek().kind == "(":
                self.advance()
                self.advance()
                body = self.before(self.expression, ")")
                exp = tree.LocalOpen(self.since(first), tree.QualName(exp.span, exp.parts), body)
            else:
                self.advance()
                field = self.field()
                if isinstance(exp, tree.Var) and not field.name.isdigit():
                    exp = tree.Var(self.since(first), (*exp.parts, field.name))
                else:
                    exp = tree.Project(self.since(first), exp, field)
        return exp

    def _primary(self) -> tree.Exp:
        if self.kind in LITERALS:
            return self.literal()
        if self.kind not in _ATOM_STARTS and self.kind != "subscript":
            raise self.expected("an expression")
        first = self.advance()
        span = self.span_of(first)
        match first.kind:
            case "name":
                return tree.Var(span, (first.text,))
            case "string":
                return tree.StringLiteral(span, lexer.quoted_text(span).encode(errors="replace"))
            case "constructor":
                return tree.Construct(span, first.text[1:], ())
            case "???":
                return tree.Hole(span)
            case "{":
                fields = self.listed(self._record_field, "}")
                return tree.Record(self.since(first), fields)
        items = self.listed(self.expression, "]")
        return tree.Array(self.since(first), items)

    def _record_field(self) -> tuple[tree.Ident, tree.Exp]:
        field = self.field()
        if self.kind in (",", "}") and not field.name.isdigit():
            return field, tree.Var(field.span, (field.name,))
        self.expect("=")
        return field, self.expression()

    def _parenthesised(self) -> tree.Exp:
        """A group, a tuple or a section."""
        first = self.advance()
        if self.accept(")"):
            return tree.Tuple(self.since(first), ())
        if self.accept("."):
            path = self.before(self._loose_path, ")")
            return tree.PathSection(self.since(first), path)
        negates = self.token.text == "-" and not self._ends_section()
        if self.kind in ("operator", "`") and not negates:
            operator = self._operator()
            if self.accept(")"):
                return operator
            operand = self.before(self._infix, ")")
            return tree.RightSection(self.since(first), operator, operand)
        exp = self.enclosed(self.expression)
        if self.accept(")"):
            return exp
        if self.accept(","):
            items = (exp, *self.listed(self.expression, ")"))
            return self.sole(items) if len(items) == 1 else tree.Tuple(self.since(first), items)
        operator = self.before(self._operator, ")")
        return tree.LeftSection(self.since(first), exp, operator)

    def _loose_path(self) -> tuple[tree.Step, ...]:
        """One or more steps, where a field needs no dot."""
        steps: list[tree.Step] = []
        while not steps or self.kind in SQUARE or self.kind in (".", "name", "integer"):
            if self.kind in SQUARE:
                steps.append(self._subscript())
            else:
                self.accept(".")
                steps.append(self.field())
        return tuple(steps)

    def _subscript(self) -> tree.Subscript:
        first = self.advance()
        indices = self.listed(self._index, "]")
        return tree.Subscript(self.since(first), indices)

    def _index(self) -> tree.Exp | tree.Slice:
        first = self.token
        start = None if self.kind == ":" else self._infix()
        if not self.accept(":"):
            assert start is not None
            return start
        end = None if self.kind in _SLICE_PART_ENDS else self._infix()
        stride = self._infix() if self.accept(":") else None
        return tree.Slice(self.since(first), start, end, stride)

    # Forms whose last part reaches as far right as it can

    def _lambda(self) -> tree.Lambda:
        first = self.advance()
        params = (self.parameter(), *self.parameters())
        result_type = self.enclosed(self.type_term) if self.accept(":") else None
        self.expect("->")
        body = self.expression()
        return tree.Lambda(self.since(first), params, result_type, body)

    def _if(self) -> tree.If:
        arms = []
        while self.kind == "if":
            first = self.advance()
            condition = self.before(self.expression, "then")
            arms.append((first, condition, self.before(self.expression, "else")))
        otherwise = self.expression()
        branches = tuple(tree.Branch(self.since(first), *arm) for first, *arm in arms)
        return tree.If(branches[0].span, branches, otherwise)

    def _match(self) -> tree.Match:
        first = self.advance()
        subject = self.enclosed(self.expression)
        cases: list[tree.Case] = []
        while not cases or self.kind == "case":
            start = self.expect("case")
            pattern, body = self.before(self.pattern, "->"), self.expression()
            cases.append(tree.Case(self.since(start), pattern, body))
        return tree.Match(self.since(first), subject, tuple(cases))

    def _loop(self) -> tree.Loop:
        first = self.advance()
        pattern = self.enclosed(self.pattern)
        initial = self.enclosed(self.expression) if self.accept("=") else _same_names(pattern)
        form, body = self.before(self._loop_form, "do"), self.expression()
        return tree.Loop(self.since(first), pattern, initial, form, body)

    def _loop_form(self) -> tree.For | tree.ForIn | tree.While:
        first = self.token
        if self.accept("while"):
            condition = self.expression()
            return tree.While(self.since(first), condition)
        self.expect("for", "`for` or `while`")
        pattern = self.pattern()
        if isinstance(pattern, tree.NamePattern) and self.accept_operator("<"):
            bound = self.expression()
            return tree.For(self.since(first), pattern, bound)
        if self.token.text == "<":
            raise CompileError("the counter of a loop is a name, such as `_i`", pattern.span)
        self.expect("in", "`<` or `in`")
        array = self.expression()
        return tree.ForIn(self.since(first), pattern, array)

    def let_body(
        self, bindings: list[tree.PatternBinding | tree.Definition], first: Token
    ) -> tree.Let:
        """The rest of a run of `let`s, of which `bindings` have been read."""
        while True:
            while self.kind == "let":
                bindings.append(self.enclosed(self.binding))
            self.expect("in")
            if self.kind != "let":
                break
        for binding in bindings:
            if isinstance(binding, tree.Definition) and not binding.params:
                raise CompileError("a local function needs a parameter", binding.name.span)
        body = self.expression()
        return tree.Let(self.since(first), tuple(bindings), body)

    def binding(self) -> tree.PatternBinding | tree.Definition:
        """What follows `let`, `def` or `entry`."""
        first = self.advance()
        if self._at_update():
            return self._update_binding(first)
        type_params: tuple[tree.SizeParam | tree.TypeParam, ...] = ()
        if self._at_function():
            name = self.bound_name()
            type_params, params = self.enclosed(self.type_params), self.parameters()
        else:
            sizes, pattern = self.enclosed(self.size_params), self.enclosed(self.pattern)
            if sizes or self.kind not in ("operator", "`", "!"):
                self.expect("=")
                value = self.expression()
                return tree.PatternBinding(self.since(first), sizes, pattern, value)
            name, params = self.bound_operator(), (pattern, self.parameter())
        result_type = self.enclosed(self.type) if self.accept(":") else None
        self.expect("=", "a parameter or `=`" if result_type is None else "`=`")
        body = self.expression()
        return tree.Definition(self.since(first), name, type_params, params, result_type, body)

    def _at_function(self) -> bool:
        length = 3 if self.at_operator_name() else 1 if self.kind == "name" else 0
        return bool(length) and self.peek(length).kind not in ("=", ":", "operator", "`", "!")

    def _at_update(self) -> bool:
        """Tells `let xs[i] = ...` from `let f[n] x = ...`."""
        if self.kind != "name" or self.peek().kind not in (".", "subscript"):
            return False
        ahead = 1
        while self.peek(ahead).kind == "subscript" and self.peek(ahead + 2).kind == "]":
            ahead += 3
        return self.peek(ahead).kind in ("=", ".", "subscript")

    def _update_binding(self, first: Token) -> tree.PatternBinding:
        name = self.ident()
        path, value = self.before(self._loose_path, "="), self.expression()
        span = name.span.to(value.span)
        update = tree.Update(
            span, tree.Var(name.span, (name.name,)), (tree.Change(span, path, value),)
        )
        return tree.PatternBinding(
            self.since(first), (), tree.NamePattern(name.span, name.name), update
        )


def _same_names(pattern: tree.Pattern) -> tree.Exp:
    """The initial value of a loop that states none."""
    match pattern:
        case tree.NamePattern(span, name):
            return tree.Var(span, (name,))
        case tree.TuplePattern(span, items):
            return tree.Tuple(span, tuple(map(_same_names, items)))
        case tree.RecordPattern(span, fields):
            return tree.Record(span, tuple((field, _same_names(item)) for field, item in fields))
        case tree.TypedPattern() | tree.AttributedPattern():
            return _same_names(pattern.pattern)
        case tree.WildcardPattern() | tree.LiteralPattern() | tree.ConstructorPattern():
            hint = "Write `loop pattern = initial ...`."
            raise CompileError("this part of the loop has no initial value", pattern.span, hint)
        case _:
            assert_never(pattern)
