"""Closure conversion: carries a kernel's free variables from the host into the kernel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from arrc.codegen.emitter import NULL, Emitter
from arrc.codegen.llvm import Value
from arrc.codegen.strided import Buffer, View
from arrc.ir.types import Var


class Closure:
    """`values` are what the host passes, in their memory form; `bind` undoes that in a kernel.

    Strides that are constant, or follow from the shape, are not passed but rebuilt, so that the
    kernel's code knows them.
    """

    def __init__(self, host: Emitter, variables: Iterable[Var]) -> None:
        used = dict.fromkeys(variables)
        sizes = {dim: None for var in used for dim in var.shape if isinstance(dim, Var)}
        self._held = {var: host.held[var] for var in sizes | used}
        self.values: list[Value] = []
        for var, held in self._held.items():
            if isinstance(held, Value):
                self.values.append(host.scalars.to_memory(held, var.scalar))
            else:
                self.values.append(held.data)
            if isinstance(held, View) and var in host.unit.strided:
                self.values += [stride for stride in held.strides if stride.known is None]

    def bind(self, kernel: Emitter, values: Iterator[Value]) -> None:
        for var, held in self._held.items():
            if isinstance(held, Value):
                kernel.held[var] = kernel.scalars.from_memory(next(values), var.scalar)
            elif isinstance(held, Buffer):
                kernel.held[var] = Buffer(NULL, next(values))
            else:
                kernel.held[var] = view = kernel.dense(var, next(values))
                if var in kernel.unit.strided:
                    known = (stride.known for stride in held.strides)
                    strides = (next(values) if k is None else kernel.code.word(k) for k in known)
                    kernel.held[var] = replace(view, strides=tuple(strides))
