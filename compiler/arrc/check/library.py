"""The standard library's names. A file is parsed, and a definition checked, when first needed.

A cell sees these names after all others. A file gets them with `import "/stdlib"`, or those of one
source with `import "/stdlib/linalg"`. The library's own sources see them too, and the intrinsics of
`stdlib/generic.fut`.
"""

from __future__ import annotations

from functools import cache, partial

from arrc import prelude
from arrc.check.builtins import builtins, intrinsic
from arrc.check.modules.declarations import ModuleChecker
from arrc.check.namespaces import Key, Kind, Lazy, Member, Namespace
from arrc.check.types.nodes import COMPLEX_TYPE, Symbol
from arrc.diagnostics import Source, Span
from arrc.syntax import tree

PATH = "/stdlib"


@cache
def library() -> Namespace:
    """The prelude, with the library around it."""
    members = {
        key: Lazy(partial(_member, name, key)) for name in prelude.LIBRARY for key in _keys(name)
    }
    names = Namespace(builtins(), {(Kind.TYPE, "complex"): COMPLEX_TYPE, **members})
    names.members[Kind.VALUE, "linalg"] = Lazy(partial(_module, "linalg"))
    doc = "The whole standard library: `stdlib.mean` is there even if a `mean` of yours hides it."
    names.members[Kind.VALUE, "stdlib"] = Namespace(None, dict(names.members), doc)
    return names


def imported(path: str) -> Member | None:
    """What `import path` gives, if that is the library or one of its sources."""
    name = path.removeprefix(f"{PATH}/")
    if name != path and name in prelude.LIBRARY:
        return _module(name)
    return library().find((Kind.VALUE, "stdlib")) if path == PATH else None


def symbol(name: str) -> Symbol:
    """A function of the library: "sort", "random.normal", or a local one as "order/merge"."""
    source, _, path = name.rpartition("/")
    names = _scope(source) if source else library()
    found = names.follow(Kind.VALUE, path.split("."), Span(Source("name", name), 0, len(name)))
    assert isinstance(found, Symbol), name
    return found


def _keys(source: str) -> list[Key]:
    declared = prelude.declared_in(source)
    return [(Kind.TYPE if keyword == "type" else Kind.VALUE, name) for keyword, name in declared]


def _module(source: str) -> Namespace:
    members = {key: library().members[key] for key in _keys(source)}
    if source == "complex":
        members[Kind.TYPE, "complex"] = COMPLEX_TYPE
    return Namespace(None, members, prelude.library_source(source).doc)


def _member(source: str, key: Key) -> Member:
    found = _scope(source).find(key)
    assert found is not None, key
    return found


@cache
def _shared() -> Namespace:
    """What only the library's sources see."""
    names = Namespace(library())
    for spec in prelude.generic_intrinsics():
        names.members[Kind.VALUE, spec.name.name] = Lazy(partial(intrinsic, spec, names))
    return _declare("support", names)


@cache
def _scope(source: str) -> Namespace:
    return _declare(source, Namespace(_shared()))


def _declare(source: str, names: Namespace) -> Namespace:
    """Adds a source's declarations. No name is declared twice, so their order does not matter."""

    def check(text: tree.Declaration, key: Key) -> Member:
        found = ModuleChecker().declarations([text], Namespace(names)).find(key)
        assert found is not None
        return found

    for text in prelude.library_source(source).declarations:
        inner = text.declaration if isinstance(text, tree.Local) else text
        assert isinstance(inner, (tree.Definition, tree.TypeBinding, tree.ModuleBinding))
        key = Kind.TYPE if isinstance(inner, tree.TypeBinding) else Kind.VALUE, inner.name.name
        names.members[key] = Lazy(partial(check, inner, key))
    return names
