"""Module types, modules and declarations."""

from __future__ import annotations

from dataclasses import dataclass

from arrc.diagnostics import Source
from arrc.syntax.tree.terms import (
    Definition,
    Exp,
    Ident,
    Liftedness,
    Node,
    PatternBinding,
    QualName,
    SizeParam,
    TypeExp,
    TypeParam,
)

# Module types


@dataclass(slots=True, eq=False)
class TypeBinding(Node):
    """`type name params = definition`. Only a specification may lack the definition."""

    name: Ident
    liftedness: Liftedness
    params: tuple[SizeParam | TypeParam, ...]
    definition: TypeExp | None
    doc: str | None = None


@dataclass(slots=True, eq=False)
class ValueSpec(Node):
    name: Ident
    type_params: tuple[SizeParam | TypeParam, ...]
    type: TypeExp
    doc: str | None = None


@dataclass(slots=True, eq=False)
class ModuleSpec(Node):
    name: Ident
    signature: SignatureExp
    doc: str | None = None


@dataclass(slots=True, eq=False)
class Include(Node):
    signature: SignatureExp


Spec = TypeBinding | ValueSpec | ModuleSpec | Include


@dataclass(slots=True, eq=False)
class SignatureName(Node):
    name: QualName


@dataclass(slots=True, eq=False)
class SignatureBody(Node):
    specs: tuple[Spec, ...]


@dataclass(slots=True, eq=False)
class Refinement(Node):
    """`signature with name params = definition`"""

    signature: SignatureExp
    name: QualName
    params: tuple[SizeParam | TypeParam, ...]
    definition: TypeExp


@dataclass(slots=True, eq=False)
class FunctorSignature(Node):
    """`param -> result`, or `(name: param) -> result`"""

    name: Ident | None
    param: SignatureExp
    result: SignatureExp


SignatureExp = SignatureName | SignatureBody | Refinement | FunctorSignature

# Modules


@dataclass(slots=True, eq=False)
class ModuleName(Node):
    name: QualName


@dataclass(slots=True, eq=False)
class ModuleBody(Node):
    declarations: tuple[Declaration, ...]


@dataclass(slots=True, eq=False)
class ModuleImport(Node):
    """`import "path"`. As a declaration it is read as `local open import "path"`."""

    path: str


@dataclass(slots=True, eq=False)
class ModuleApply(Node):
    functor: ModuleExp
    argument: ModuleExp


@dataclass(slots=True, eq=False)
class ModuleAscribe(Node):
    module: ModuleExp
    signature: SignatureExp


@dataclass(slots=True, eq=False)
class ModuleLambda(Node):
    """`\\(param: signature) -> body`. A result signature is a `ModuleAscribe` around the body."""

    param: Ident
    signature: SignatureExp
    body: ModuleExp


ModuleExp = ModuleName | ModuleBody | ModuleImport | ModuleApply | ModuleAscribe | ModuleLambda

# Declarations


@dataclass(slots=True, eq=False)
class ModuleBinding(Node):
    """`module m (p: s) : r = e` is read as `module m = \\(p: s) -> (e : r)`."""

    name: Ident
    module: ModuleExp
    doc: str | None = None


@dataclass(slots=True, eq=False)
class SignatureBinding(Node):
    name: Ident
    signature: SignatureExp
    doc: str | None = None


@dataclass(slots=True, eq=False)
class Open(Node):
    module: ModuleExp


@dataclass(slots=True, eq=False)
class Local(Node):
    declaration: Declaration


Declaration = (
    Definition | PatternBinding | TypeBinding | ModuleBinding | SignatureBinding | Open | Local
)


@dataclass(slots=True, eq=False)
class Program:
    """A file or a cell. Only a cell has a `result`: its final expression."""

    source: Source
    declarations: tuple[Declaration, ...]
    result: Exp | None = None
    doc: str | None = None
