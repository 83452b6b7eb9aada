"""Recursive-descent parser for files and cells: declarations, modules and module types.

The parser is one class in four layers: `cursor`, `patterns`, `expressions` and this file.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from arrc.diagnostics import CompileError, Source
from arrc.syntax import lexer, tree
from arrc.syntax.cursor import IncompleteInput
from arrc.syntax.expressions import ExpressionParser
from arrc.syntax.tree import Liftedness

T = TypeVar("T")

_DECLARATION_STARTS = frozenset(
    {"def", "entry", "let", "type", "module", "open", "import", "local"}
)
_MODULE_STARTS = frozenset({"name", "(", "{"})


def parse_file(source: Source) -> tree.Program:
    parser = _Parser(source)
    with parser.bounded():
        doc = parser.doc() if parser.peek().kind in ("doc", "end") else None
        return tree.Program(source, parser.until(parser.declaration, "end"), None, doc)


def parse_cell(source: Source) -> tree.Program:
    """Like a file, but it may bind patterns and end in an expression."""
    parser = _Parser(source, cell=True)
    with parser.bounded():
        return parser.items()


def parse_specs(source: Source) -> tuple[tree.Spec, ...]:
    """A file that holds the inside of a module type."""
    parser = _Parser(source)
    return parser.until(parser.spec, "end")


def is_incomplete(cell: str) -> bool:
    """Whether a cell is wrong only in that it stops too early."""
    try:
        parse_cell(Source("cell", cell))
    except CompileError as error:
        return isinstance(error, IncompleteInput)
    return False


class _Parser(ExpressionParser):
    @contextmanager
    def bounded(self) -> Iterator[None]:
        """A caller may have used much of the stack already."""
        try:
            yield
        except RecursionError:
            raise CompileError("this is nested too deeply", self.span_of(self.token)) from None

    def until(self, parse: Callable[[], T], closer: str) -> tuple[T, ...]:
        items = []
        while not self.accept(closer):
            items.append(self.enclosed(parse))
        return tuple(items)

    def doc(self) -> str | None:
        return lexer.doc_text(self.advance().text) if self.kind == "doc" else None

    def _attributes(self) -> tuple[tree.Attribute, ...]:
        attributes = []
        while self.kind == "#[":
            attributes.append(self.attribute())
        return tuple(attributes)

    # Cells

    def items(self) -> tree.Program:
        declarations: list[tree.Declaration] = []
        result = None
        while self.kind != "end":
            if self.kind == "doc" and not self._at_declaration():
                self.advance()
            elif result is not None:
                raise self._misplaced(result)
            elif self.peek(self.kind == "doc").kind == "let":
                result = self._run_of_lets(declarations)
            elif self._at_declaration():
                declarations.append(self.declaration())
            else:
                result = self.expression()
        return tree.Program(self.source, tuple(declarations), result)

    def _at_declaration(self) -> bool:
        start = self.position
        self.doc()
        self._attributes()
        found = self.kind in _DECLARATION_STARTS
        self.position, self.kind = start, self.tokens[start].kind
        return found

    def _run_of_lets(self, declarations: list[tree.Declaration]) -> tree.Exp | None:
        """One expression if the run ends in `in`; otherwise each `let` joins `declarations`."""
        first, bindings = self.peek(self.kind == "doc"), []
        while self.peek(self.kind == "doc").kind == "let":
            doc, binding = self.doc(), self.binding()
            binding.doc = doc
            bindings.append(binding)
        if self.kind == "in":
            return self.let_body(bindings, first)
        declarations += map(self._top_level, bindings)
        return None

    def _misplaced(self, result: tree.Exp) -> CompileError:
        if self.kind == "=":
            hint = f"To bind a name, write `let {result.span.text.splitlines()[0]} = ...`."
            return self.expected("the end of the cell", hint)
        if self.at_new_item() and self.kind not in (")", "]", "}"):
            return CompileError(
                "only the last item of a cell can be an expression",
                result.span,
                "Name it with `let`. A line that continues it must be indented.",
            )
        return self.expected("the end of the cell")

    # Declarations

    def declaration(self, doc: str | None = None) -> tree.Declaration:
        doc, attributes, first = self.doc() or doc, self._attributes(), self.token
        match self.kind:
            case "def" | "entry" | "let":
                binding = self._top_level(self.binding())
                binding.doc = doc
                if isinstance(binding, tree.Definition):
                    binding.entry, binding.attributes = first.kind == "entry", attributes
                return binding
            case "type":
                return self._type_binding(doc, abstract=False)
            case "module":
                return self._module_binding(doc)
            case "open":
                self.advance()
                module = self._module()
                return tree.Open(self.since(first), module)
            case "import":
                module = self._import()
                return tree.Local(module.span, tree.Open(module.span, module))
            case "local":
                self.advance()
                with self.nested():
                    inner = self.declaration(doc)
                return tree.Local(self.since(first), inner)
        raise self.expected("a declaration such as `def`")

    def _top_level(
        self, binding: tree.PatternBinding | tree.Definition
    ) -> tree.PatternBinding | tree.Definition:
        """A binding of a plain name defines a constant."""
        if isinstance(binding, tree.Definition):
            return binding
        pattern, type = binding.pattern, None
        if isinstance(pattern, tree.TypedPattern):
            type = pattern.type
            pattern = pattern.pattern
        if isinstance(pattern, tree.NamePattern) and not binding.sizes:
            name = tree.Ident(pattern.span, pattern.name)
            return tree.Definition(binding.span, name, (), (), type, binding.value, doc=binding.doc)
        if not self.cell or self.depth:
            message = "a pattern can be bound only in an expression, or at the top level of a cell"
            raise CompileError(message, binding.pattern.span, "Bind a single name instead.")
        return binding

    def _type_binding(self, doc: str | None, abstract: bool) -> tree.TypeBinding:
        first = self.advance()
        liftedness = Liftedness.UNLIFTED
        if self.accept("~"):
            liftedness = Liftedness.SIZE_LIFTED
        elif self.accept_operator("^"):
            liftedness = Liftedness.LIFTED
        name, params = self.ident(), self.enclosed(self.type_params)
        definition = None
        if self.kind == "=" or not abstract:
            self.expect("=")
            definition = self.type()
        return tree.TypeBinding(self.since(first), name, liftedness, params, definition, doc)

    # Modules

    def _module_binding(self, doc: str | None) -> tree.Declaration:
        first = self.advance()
        if self.accept("type"):
            name, signature = self.before(self.ident, "="), self._signature()
            return tree.SignatureBinding(self.since(first), name, signature, doc)
        name, module = self.ident(), self._functor(self._signature, "=")
        return tree.ModuleBinding(self.since(first), name, module, doc)

    def _functor(self, result: Callable[[], tree.SignatureExp], separator: str) -> tree.ModuleExp:
        """Any number of parameters, perhaps a result signature, `separator` and a body."""
        first = self.token
        if self.kind == "(":
            name, signature = self._module_parameter()
            with self.nested():
                body = self._functor(result, separator)
            return tree.ModuleLambda(self.since(first), name, signature, body)
        if self.accept(":"):
            signature, body = self.before(result, separator), self._module()
            return tree.ModuleAscribe(self.since(first), body, signature)
        self.expect(separator)
        return self._module()

    def _module_parameter(self) -> tuple[tree.Ident, tree.SignatureExp]:
        self.expect("(")
        return self.before(self.ident, ":"), self.before(self._signature, ")")

    def _module(self) -> tree.ModuleExp:
        first = self.token
        with self.nested():
            if self.accept("\\"):
                return self._functor(self._signature_atom, "->")
            module = self._import() if self.kind == "import" else self._module_atom()
            while self.continues_with(_MODULE_STARTS):
                self.deepen()
                argument = self._module_atom()
                module = tree.ModuleApply(self.since(first), module, argument)
            while self.accept(":"):
                self.deepen()
                signature = self._signature()
                module = tree.ModuleAscribe(self.since(first), module, signature)
        return module

    def _import(self) -> tree.ModuleExp:
        first = self.advance()
        path = self.expect("string", 'a file name in quotes, such as "lib/sort"')
        return tree.ModuleImport(self.since(first), lexer.quoted_text(self.span_of(path)))

    def _module_atom(self) -> tree.ModuleExp:
        first = self.token
        if self.accept("("):
            return self.before(self._module, ")")
        if self.accept("{"):
            declarations = self.until(self.declaration, "}")
            return tree.ModuleBody(self.since(first), declarations)
        name = self.qualified_name()
        return tree.ModuleName(name.span, name)

    # Module types

    def _signature(self) -> tree.SignatureExp:
        first, name = self.token, None
        with self.nested():
            if self.at_named_parameter():
                name, signature = self._module_parameter()
                self.expect("->")
            else:
                signature = self._refined_signature()
                if not self.accept("->"):
                    return signature
            result = self._signature()
        return tree.FunctorSignature(self.since(first), name, signature, result)

    def _refined_signature(self) -> tree.SignatureExp:
        first, signature = self.token, self._signature_atom()
        while self.accept("with"):
            self.deepen()
            name, params = self.qualified_name(), self.before(self.type_params, "=")
            definition = self.type()
            signature = tree.Refinement(self.since(first), signature, name, params, definition)
        return signature

    def _signature_atom(self) -> tree.SignatureExp:
        first = self.token
        if self.accept("("):
            return self.before(self._signature, ")")
        if self.accept("{"):
            specs = self.until(self.spec, "}")
            return tree.SignatureBody(self.since(first), specs)
        name = self.qualified_name()
        return tree.SignatureName(name.span, name)

    def spec(self) -> tree.Spec:
        doc = None
        while self.kind in ("doc", "#["):
            doc = self.doc() or doc
            self._attributes()
        first = self.token
        if self.kind == "type":
            return self._type_binding(doc, abstract=True)
        if self.accept("include"):
            signature = self._signature()
            return tree.Include(self.since(first), signature)
        if self.accept("module"):
            name, signature = self.before(self.ident, ":"), self._signature()
            return tree.ModuleSpec(self.since(first), name, signature, doc)
        self.expect("val", "`val`, `type`, `module`, `include` or `}`")
        name = self.bound_operator() if self.kind in ("operator", "`", "!") else self.bound_name()
        params, type = self.before(self.type_params, ":"), self.type()
        return tree.ValueSpec(self.since(first), name, params, type, doc)
