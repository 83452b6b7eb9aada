"""Loads a unit's code, and fills in its table of callees, constants and kernels."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from arrc.codegen.calling import LINKS, stack_module
from arrc.codegen.probes import Probe
from arrc.codegen.unit import ENTRY, Import, Link, Site, Translation
from arrc.diagnostics import MAX_CALLERS, Span
from arrc.ir import nodes as ir
from arrc.runtime.device import Device
from arrc.runtime.llvm_jit import Library
from arrc.runtime.locks import once
from arrc.runtime.object_layout import data_address
from arrc.runtime.support import support
from arrc.runtime.threads import thread_pool


@once
def _stack_library() -> Library:
    library = Library(stack_module(), level=1)
    library.function("arr_start_stacks", None)()
    library.publish()
    return library


def start_loading(translation: Translation) -> Library:
    """Starts LLVM on the host code, once all that it links to by name is there."""
    support()
    if translation.device is None:
        thread_pool()
    if "arr_stack_limit" in translation.host.imports:
        _stack_library()
    return Library(translation.host)


class Loaded:
    """A unit that can be called at `entry`. It keeps all that it links to loaded.

    `callees` are the units that it imports. Constant data goes to the `device`, if there is one.
    """

    def __init__(
        self,
        translation: Translation,
        library: Library,
        callees: Sequence[Loaded],
        device: Device | None,
    ) -> None:
        self.tables, self._device = translation.tables, device
        self._kept: list[object] = []
        self._callees = {id(i): (i, callee) for i, callee in zip(self.tables.imports, callees)}
        self.prints: bool = bool(self.tables.traces) or any(each.prints for each in callees)
        self.recurses_on_device: bool = self.tables.recurses_on_device
        self.recurses_on_device |= any(each.recurses_on_device for each in callees)
        found = (probe for link in self.tables.links for probe in self._probes_of(link))
        self.probes: list[Probe] = [*dict.fromkeys(found)]
        self._library = library
        self.entry = self._library.address(ENTRY)
        self.kernels = self._load_kernels(translation)
        self.constants = [*map(self._place, self.tables.constants)]
        if links := self.tables.links:
            table = self._library.function(LINKS, ctypes.c_void_p)()
            (ctypes.c_uint64 * len(links)).from_address(table)[:] = [*map(self._address, links)]

    def _probes_of(self, link: Link) -> list[Probe]:
        if isinstance(link, Import):
            return self._callees[id(link)][1].probes
        return [link] if isinstance(link, Probe) else []

    def _load_kernels(self, translation: Translation) -> int:
        """The address of their handles."""
        if self._device is None or translation.device is None:
            return 0
        with self._device.active():
            handles, loaded = self._device.load(translation.device, translation.device_kernels)
        self._kept += [loaded, table := (ctypes.c_uint64 * len(handles))(*handles)]
        return ctypes.addressof(table)

    def _place(self, data: NDArray[Any]) -> int:
        if self._device is None:
            return data_address(data)
        with self._device.active():
            self._kept.append(placed := self._device.to_device(data))
        return placed.address

    def _address(self, link: Link) -> int:
        if isinstance(link, Import):
            return self._callees[id(link)][1].entry
        if isinstance(link, Probe):
            return data_address(link.tallies)
        return self.kernels if link is None else self._place(link)

    def site(self, cause: int) -> Site:
        """The place that reported a cause, with the calls that are known to lead there."""
        unit, path = self._find(lambda u: 0 < cause - u.tables.base <= len(u.tables.sites))
        site = unit.tables.sites[cause - unit.tables.base - 1]
        return replace(site, span=site.span and _reached_through(site.span, path))

    def trace(self, number: int) -> ir.Trace:
        unit, _ = self._find(lambda u: 0 <= number - u.tables.base < len(u.tables.traces))
        return unit.tables.traces[number - unit.tables.base]

    def _find(self, wanted: Callable[[Loaded], bool]) -> tuple[Loaded, Iterator[list[Span | None]]]:
        """A unit, and level by level the calls that may lead to it."""
        callers: dict[Loaded, list[tuple[Loaded, Span | None]]] = {self: []}
        units = [self]
        for unit in units:
            for imported, callee in unit._callees.values():
                if callee not in callers:
                    units.append(callee)
                callers.setdefault(callee, []).extend((unit, call) for call in imported.calls)

        def path(unit: Loaded) -> Iterator[list[Span | None]]:
            while callers[unit]:
                yield [call for _, call in callers[unit]]
                unit = callers[unit][0][0]

        found = next(filter(wanted, units))
        return found, path(found)


def _reached_through(span: Span, path: Iterator[Sequence[Span | None]]) -> Span:
    """Adds callers to a span, up to one that is ambiguous. Library code takes the first call."""
    for _, calls in zip(range(MAX_CALLERS), path):
        if len(set(calls)) > 1 and not span.source.library:
            break
        span = span.inlined_at(calls[0])
    return span
