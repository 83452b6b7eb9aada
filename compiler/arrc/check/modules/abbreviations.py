"""Type abbreviations: `type vec [n] = [n]f32`, and whether one must be declared lifted."""

from __future__ import annotations

from collections.abc import Sequence

from arrc.check.definitions import Cell, check_type
from arrc.check.infer.annotations import bind_params
from arrc.check.namespaces import Namespace
from arrc.check.sizes.witnesses import free_sizes, value_sizes
from arrc.check.types import nodes as ty
from arrc.diagnostics import CompileError
from arrc.syntax import tree
from arrc.syntax.tree import Liftedness


def read_abbreviation(
    params: Sequence[tree.SizeParam | tree.TypeParam],
    definition: tree.TypeExp,
    names: Namespace,
    cell: Cell | None,
) -> ty.Abbreviation:
    """Its liftedness is the least that the definition needs."""
    names = Namespace(names)
    bound = bind_params(params, names)
    type, reader = check_type(definition, names, cell)
    if not set(reader.unbound) <= set(value_sizes(type)):
        hint = "Give the type a size parameter for it."
        message = "a function's parameter has a size here that nothing decides"
        raise CompileError(message, definition.span, hint)
    hidden = (*reader.unbound, *reader.loose)
    liftedness = max(reader.liftedness, Liftedness(bool(hidden)))
    return ty.Abbreviation(type, bound, hidden, liftedness)


def check_abbreviation(
    text: tree.TypeBinding, names: Namespace, cell: Cell | None
) -> ty.Abbreviation:
    assert text.definition
    name, read = text.name, read_abbreviation(text.params, text.definition, names, cell)
    used = free_sizes(read.type)
    for param in read.params:
        if isinstance(param, ty.Symbol) and param not in used:
            raise CompileError(f"the size `{param.name}` is not used in the type", param.span)
    if read.liftedness > text.liftedness:
        if read.liftedness is Liftedness.LIFTED:
            problem, hint = "may hold a function", f"Write `type^ {name.name}`."
        else:
            problem = "hides a size"
            hint = f"Give it a size parameter, or write `type~ {name.name}`."
        raise CompileError(f"the type `{name.name}` {problem}, but is not lifted", name.span, hint)
    return ty.Abbreviation(read.type, read.params, read.hidden, text.liftedness, text.doc)
