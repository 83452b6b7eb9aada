"""The initial environment: operators and the prelude, each checked when it is first looked up."""

from __future__ import annotations

from functools import cache, partial

from arrc import prelude
from arrc.check.definitions import check_definition
from arrc.check.infer.operators import INFIX
from arrc.check.modules.declarations import ModuleChecker
from arrc.check.modules.signatures import Sealing
from arrc.check.namespaces import Kind, Lazy, Member, Namespace, Signature
from arrc.check.types import nodes as ty
from arrc.syntax import tree


@cache
def builtins() -> Namespace:
    texts, names = prelude.load(), Namespace()
    members = names.members
    members.update(
        ((Kind.TYPE, str(scalar)), ty.Abbreviation(prim)) for scalar, prim in ty.PRIMS.items()
    )
    members.update(((Kind.VALUE, name), symbol) for name, symbol in INFIX.items())
    for text in texts.signatures:
        members[Kind.SIGNATURE, text.name.name] = Signature(text.signature, names, text.doc)
    for spec in texts.intrinsics:
        members[Kind.VALUE, spec.name.name] = Lazy(partial(intrinsic, spec, names))
    for definition in texts.definitions:
        check = partial(check_definition, definition, names, None)
        members[Kind.VALUE, definition.name.name] = Lazy(check)
    return names


def intrinsic(spec: tree.ValueSpec | tree.ModuleSpec, names: Namespace) -> Member:
    checker, sealing = ModuleChecker(), Sealing(None, (), spec.span, intrinsic=True)
    if isinstance(spec, tree.ValueSpec):
        return checker.value_spec(spec, names, sealing)
    return checker.module_spec(spec, names, sealing)
