"""Separate compilation: each function goes through the passes and code generation, or is cached.

The disk cache's key is the staged function's fingerprint, so a hit skips the optimiser, and the
LLVM IR that it gives then finds its machine code in the cache too. Spans, constant data and callees
are stored as references to those of the function, so they are this process's own.
"""

from __future__ import annotations

import functools
import hashlib
import io
import os
import pickle
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, cast

import numpy as np

from arrc.codegen.calling import finished
from arrc.codegen.cpu.host import CpuHost
from arrc.codegen.cpu.target import target
from arrc.codegen.cpu.threads.thread import Thread
from arrc.codegen.foreign import emit_stub
from arrc.codegen.llvm import Module
from arrc.codegen.unit import Caller, Import, Translation, Unit
from arrc.diagnostics import Span
from arrc.ir import nodes as ir
from arrc.ir.fingerprint import fingerprint
from arrc.ir.traverse import callees
from arrc.passes.names import STRICT_MATH
from arrc.runtime import cache
from arrc.runtime.device import Device
from arrc.runtime.linker import Loaded, start_loading
from arrc.runtime.llvm_jit import Library
from arrc.stack import with_room

_SITES_PER_UNIT = 1 << 22


def load(
    function: ir.Function, backend: str, disable: Collection[str], device: Device | None
) -> Loaded:
    """A callee stays loaded for as long as its IR lives, so later programs only link to it."""

    def loaded(imported: Import) -> Loaded | None:
        return imported.function.cache.get((backend, frozenset(disable), imported.caller))

    def started(unit: Import) -> tuple[Import, Translation, Library]:
        translation = _cached(unit.function, backend, disable, unit.caller)
        return unit, translation, start_loading(translation)

    # Depth first, so that each unit is ready after its callees. LLVM works alongside.
    path, ready = [started(Import(function, Caller.PYTHON))], []
    seen: set[tuple[ir.Function, Caller]] = set()
    while path:
        new = (i for i in path[-1][1].tables.imports if (i.function, i.caller) not in seen)
        if missing := next((each for each in new if not loaded(each)), None):
            seen.add((missing.function, missing.caller))
            path.append(started(missing))
        else:
            ready.append(path.pop())
    for unit, translation, library in ready:
        linked = [*filter(None, map(loaded, translation.tables.imports))]
        done = Loaded(translation, library, linked, device)
        if unit.caller is not Caller.PYTHON:
            unit.function.cache[backend, frozenset(disable), unit.caller] = done
    return done


def load_profiled(
    function: ir.Function, backend: str, disable: Collection[str], device: Device | None
) -> Loaded:
    """With probes, which belong to this program alone, so no unit is shared or kept."""

    @functools.cache
    def loaded(unit: ir.Function, caller: Caller, charged_to: Span | None) -> Loaded:
        translation = translate(unit, backend, disable, caller, True, charged_to)
        imports = translation.tables.imports
        callees = [
            with_room(functools.partial(loaded, each.function, each.caller, each.charged_to))
            for each in imports
        ]
        return Loaded(translation, start_loading(translation), callees, device)

    return loaded(function, Caller.PYTHON, None)


def translations(
    function: ir.Function, backend: str, disable: Collection[str] = ()
) -> list[Translation]:
    """The code of a function, and then of those that it calls."""
    found, units = [], [(function, Caller.PYTHON)]
    for each, caller in units:
        found.append(translate(each, backend, disable, caller))
        imports = ((imported.function, imported.caller) for imported in found[-1].tables.imports)
        units += [unit for unit in imports if unit not in units]
    return found


def translate(
    function: ir.Function,
    backend: str,
    disable: Collection[str],
    caller: Caller,
    profiled: bool = False,
    charged_to: Span | None = None,
) -> Translation:
    """`backend` is `cpu`, `cuda` or `cuda-emu`."""
    gpu = backend != "cpu"

    def optimised(staged: ir.Function, caller: Caller) -> ir.Function:
        from arrc.passes.pipeline import optimise

        return optimise(staged, gpu, disable, in_kernel=caller is Caller.THREAD)

    unit = Unit(function, caller, optimised, _base(function, caller))
    unit.is_profiled, unit.fast_math = profiled, STRICT_MATH in disable
    unit.charged_to = charged_to
    if not gpu:
        module = Module()
        emitter = (
            Thread.of_function(unit, module) if caller is Caller.THREAD else CpuHost(unit, module)
        )
        if isinstance(emitter, CpuHost) and function.foreign and function.foreign.is_stub:
            emit_stub(emitter, function)
        else:
            emitter.emit_function()
        return Translation(unit.tables, finished(unit, module))

    from arrc.codegen.gpu.emulator.counting import Counting
    from arrc.codegen.gpu.emulator.machine import Emulated
    from arrc.codegen.gpu.host import GpuHost
    from arrc.codegen.gpu.nvvm import Cuda

    host = GpuHost(
        unit, Module(), Cuda if backend == "cuda" else Counting if profiled else Emulated
    )
    host.emit_function()
    code = finished(unit, host.code.module)
    return Translation(unit.tables, code, host.device_module.listing(), host.kernels)


def _base(function: ir.Function, caller: Caller) -> int:
    """Where a unit's sites start: a hash, since it is compiled without regard to its callers."""
    if caller is Caller.PYTHON:
        return 0
    found = fingerprint(function)
    identity = repr((found.digest, caller.name, [span.start for span in found.spans]))
    return (1 + int(hashlib.sha256(identity.encode()).hexdigest()[:10], 16)) * _SITES_PER_UNIT


def _cached(
    function: ir.Function, backend: str, disable: Collection[str], caller: Caller
) -> Translation:
    """As `translate`, through the cache. `ARR_VERIFY` needs the passes to run, and bypasses it."""
    if os.environ.get("ARR_VERIFY"):
        return translate(function, backend, disable, caller)
    options = backend, sorted(disable), _base(function, caller), target()
    key = repr((cache.compiler(), fingerprint(function).digest, options))
    if entry := cache.read(key):
        return cast(Translation, _Unpickler(io.BytesIO(zlib.decompress(entry)), function).load())
    translation = translate(function, backend, disable, caller)
    with suppress(RecursionError):
        _Pickler(stream := io.BytesIO(), function).dump(translation)
        cache.write(key, zlib.compress(stream.getvalue(), 1))
    return translation


def _parts(function: ir.Function) -> list[object]:
    found = fingerprint(function)
    return [*found.spans, *found.arrays, *found.callees]


def _owners(function: ir.Function) -> Iterator[ir.Function]:
    """The function, and only if need be its callees, which a pass may have inlined."""
    yield function
    yield from callees(function)


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, function: ir.Function) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._owners = _owners(function)
        self._references: dict[int, tuple[str, int]] = {}

    def persistent_id(self, part: object) -> tuple[str, int] | None:
        if not isinstance(part, (Span, np.ndarray, ir.Function)):
            return None
        while id(part) not in self._references and (owner := next(self._owners, None)):
            for k, each in enumerate(_parts(owner)):
                self._references.setdefault(id(each), (fingerprint(owner).digest, k))
        return self._references.get(id(part))


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, function: ir.Function) -> None:
        super().__init__(stream)
        self._owners = _owners(function)
        self._parts: dict[str, list[object]] = {}

    def persistent_load(self, reference: Any) -> object:
        digest, number = reference
        while digest not in self._parts:
            owner = next(self._owners)
            self._parts.setdefault(fingerprint(owner).digest, _parts(owner))
        return self._parts[digest][number]
