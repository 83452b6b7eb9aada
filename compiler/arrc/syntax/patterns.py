"""Parses types, patterns, literals and attributes."""

from __future__ import annotations

from abc import ABC, abstractmethod

from arrc.diagnostics import CompileError
from arrc.syntax import lexer, tree
from arrc.syntax.cursor import Cursor
from arrc.syntax.tree import Liftedness

LITERALS = frozenset({"integer", "float", "character", "true", "false"})
SQUARE = frozenset({"[", "subscript"})
PARAMETER_STARTS = LITERALS | {"name", "_", "(", "{", "constructor"}
_TYPE_STARTS = SQUARE | {"name", "(", "{"}
_LIFTEDNESS = {"'": Liftedness.UNLIFTED, "'~": Liftedness.SIZE_LIFTED, "'^": Liftedness.LIFTED}


class PatternParser(Cursor, ABC):
    @abstractmethod
    def expression(self) -> tree.Exp:
        """Types hold expressions, as sizes."""

    def literal(self) -> tree.Literal:
        token = self.advance()
        span = self.span_of(token)
        if token.kind == "integer":
            return tree.Literal(span, *lexer.integer_value(span))
        if token.kind == "float":
            return tree.Literal(span, *lexer.float_value(span))
        if token.kind != "character":
            return tree.Literal(span, token.kind == "true", "bool")
        text = lexer.quoted_text(span)
        if len(text) != 1:
            raise CompileError("a character literal holds exactly one character", span)
        return tree.Literal(span, ord(text), None)

    def attribute(self) -> tree.Attribute:
        self.expect("#[")
        return self.before(self._attribute_content, "]")

    def _attribute_content(self) -> tree.Attribute:
        first = self.advance() if self.kind == "integer" else self.expect("name", "an attribute")
        with self.nested():
            args = self.listed(self._attribute_content, ")") if self.accept("(") else None
        return tree.Attribute(self.since(first), first.text, args)

    # Names that are bound

    def at_operator_name(self) -> bool:
        """Whether `(+)` or the like comes next."""
        return (
            self.kind == "(" and self.peek().kind in ("operator", "!") and self.peek(2).kind == ")"
        )

    def bound_name(self) -> tree.Ident:
        if not self.at_operator_name():
            return self.ident()
        self.advance()
        return self.before(self.bound_operator, ")")

    def bound_operator(self) -> tree.Ident:
        if self.accept("`"):
            return self.before(self.ident, "`")
        token = self.advance()
        if token.kind == "!":
            raise CompileError(
                "`!` is a prefix operator and cannot be defined", self.span_of(token)
            )
        if token.text[0].isalpha() or token.text[0] == "_":
            raise CompileError("a qualified name cannot be defined", self.span_of(token))
        return tree.Ident(self.span_of(token), token.text)

    # Types

    def size_params(self) -> tuple[tree.SizeParam, ...]:
        sizes = []
        while self.continues_with(SQUARE):
            first = self.advance()
            name = self.before(self.ident, "]").name
            sizes.append(tree.SizeParam(self.since(first), name))
        return tuple(sizes)

    def type_params(self) -> tuple[tree.SizeParam | tree.TypeParam, ...]:
        params: list[tree.SizeParam | tree.TypeParam] = [*self.size_params()]
        while self.kind in _LIFTEDNESS:
            first = self.advance()
            name = self.ident().name
            params.append(tree.TypeParam(self.since(first), name, _LIFTEDNESS[first.kind]))
            params += self.size_params()
        return tuple(params)

    def at_named_parameter(self) -> bool:
        return self.kind == "(" and self.peek().kind == "name" and self.peek(2).kind == ":"

    def type(self) -> tree.TypeExp:
        first = self.token
        if self.accept("?"):
            if self.kind not in SQUARE:
                raise self.expected("a size such as `[n]`")
            sizes = self.before(self.size_params, ".")
            with self.nested():
                body = self.type()
            return tree.ExistentialType(self.since(first), sizes, body)
        name = None
        if self.at_named_parameter():
            self.advance()
            name = self.before(self.ident, ":")
            with self.nested():
                param = self.before(self.type, ")")
            self.expect("->")
        else:
            param = self.type_term()
            if not self.accept("->"):
                return param
        with self.nested():
            result = self.type()
        return tree.FunctionType(self.since(first), name, param, result)

    def type_term(self) -> tree.TypeExp:
        """A type with no arrow outside brackets."""
        first = self.token
        with self.nested():
            if self.accept_operator("*"):
                inner = self.type_term()
                return tree.UniqueType(self.since(first), inner)
            if self.kind == "constructor":
                constructors = [self._constructor_type()]
                while self.accept_operator("|"):
                    constructors.append(self._constructor_type())
                return tree.SumType(self.since(first), tuple(constructors))
            if self.kind != "name":
                return self._type_atom()
            name = self.qualified_name()
            args: list[tree.Size | tree.TypeExp] = []
            while self.continues_with(_TYPE_STARTS):
                args.append(self._size() if self.kind in SQUARE else self._type_atom())
            return tree.NamedType(self.since(first), name, tuple(args))

    def _constructor_type(self) -> tuple[tree.Ident, tuple[tree.TypeExp, ...]]:
        token = self.expect("constructor", "a constructor such as `#some`")
        payload = []
        while self.continues_with(_TYPE_STARTS):
            payload.append(self._type_atom())
        return tree.Ident(self.span_of(token), token.text[1:]), tuple(payload)

    def _type_atom(self) -> tree.TypeExp:
        first = self.token
        if self.kind == "name":
            name = self.qualified_name()
            return tree.NamedType(name.span, name, ())
        if self.kind in SQUARE:
            size, element = self._size(), self.type_term()
            return tree.ArrayType(self.since(first), size, element)
        if self.accept("{"):
            fields = self.listed(lambda: (self.before(self.field, ":"), self.type()), "}")
            return tree.RecordType(self.since(first), fields)
        self.expect("(", "a type")
        items = self.listed(self.type, ")")
        return self.sole(items) if len(items) == 1 else tree.TupleType(self.since(first), items)

    def _size(self) -> tree.Size:
        first = self.advance()
        exp = None if self.accept("]") else self.before(self.expression, "]")
        return tree.Size(self.since(first), exp)

    # Patterns

    def pattern(self) -> tree.Pattern:
        first = self.token
        with self.nested():
            if self.kind == "#[":
                attribute, inner = self.attribute(), self.pattern()
                return tree.AttributedPattern(self.since(first), attribute, inner)
            pattern = self.parameter()
            if isinstance(pattern, tree.ConstructorPattern) and first.kind == "constructor":
                payload = []
                while self.kind in PARAMETER_STARTS or self.token.text == "-":
                    payload.append(self.parameter())
                pattern = tree.ConstructorPattern(self.since(first), pattern.name, tuple(payload))
            return self._typed(pattern, first)

    def _typed(self, pattern: tree.Pattern, first: lexer.Token) -> tree.Pattern:
        if not self.accept(":"):
            return pattern
        type = self.type()
        return tree.TypedPattern(self.since(first), pattern, type)

    def parameters(self) -> tuple[tree.Pattern, ...]:
        params = []
        while self.kind in PARAMETER_STARTS:
            params.append(self.parameter())
        return tuple(params)

    def parameter(self) -> tree.Pattern:
        """A pattern that needs no parentheses around it."""
        first = self.token
        if self.kind == "name" or self.at_operator_name():
            name = self.bound_name()
            return tree.NamePattern(name.span, name.name)
        if self.accept("_"):
            return tree.WildcardPattern(self.since(first))
        if self.accept("constructor"):
            return tree.ConstructorPattern(self.since(first), first.text[1:], ())
        if self.accept("{"):
            fields = self.listed(self._field_pattern, "}")
            return tree.RecordPattern(self.since(first), fields)
        if self.peek().kind in ("integer", "float") and self.accept_operator("-"):
            number = self.literal()
            span = self.since(first)
            return tree.LiteralPattern(span, tree.Literal(span, -number.value, number.type))
        if self.kind in LITERALS:
            return tree.LiteralPattern(self.span_of(first), self.literal())
        self.expect("(", "a name or a pattern")
        items = self.listed(self.pattern, ")")
        return self.sole(items) if len(items) == 1 else tree.TuplePattern(self.since(first), items)

    def _field_pattern(self) -> tuple[tree.Ident, tree.Pattern]:
        first, field = self.token, self.field()
        if self.accept("="):
            return field, self.pattern()
        return field, self._typed(tree.NamePattern(field.span, field.name), first)
