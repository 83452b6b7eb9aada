"""Calls compiled host code: packs the arguments, and reads its results or its error.

Each call has a record of words, which host code fills in (`codegen/host.py`):

    Call | a launch count for each kernel | the results | Status
"""

from __future__ import annotations

import ctypes
import struct
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.codegen.python_calls import STOPPING_SIGNALS
from arrc.codegen.records import Call, Cause, Heap, Status
from arrc.ir import nodes as ir
from arrc.ir.types import Atom
from arrc.runtime.executable import Counts, KernelCount, bind_sizes
from arrc.runtime.linker import Loaded
from arrc.runtime.pool import Lease
from arrc.runtime.support import support

Words = ctypes.Array[ctypes.c_int64]
Shape = tuple[int, ...]


def _word_formats(atom: Atom, array_words: int) -> str:
    """The `struct` format of a scalar padded to a word, or of the words that describe an array."""
    t = atom.scalar
    code = {"i8": "q", "u8": "Q"}.get(t.dtype.str[1:], t.dtype.char)
    return "q" * array_words if atom.is_array else code + "x" * (8 - t.size)


def _claim(reference: int) -> Lease | None:
    """A result's lease, unless an earlier result has it: results never share memory."""
    lease: Lease | None = ctypes.cast(reference, ctypes.py_object).value if reference else None
    if lease is None or lease.is_result:
        return None
    lease.is_result = True
    return lease


class NativeFunction(ABC):
    """An `Executable`. Subclasses say where arrays live."""

    def __init__(self, function: ir.Function, loaded: Loaded) -> None:
        self.function, self.loaded, self._support = function, loaded, support()
        self._entry, self._constants = loaded.entry, loaded.constants
        body, kernels = function.body, len(loaded.tables.kernels)
        arguments = "".join(_word_formats(var, 1) for var in (*function.sizes, *body.params))
        self._arguments = struct.Struct("=" + arguments + "q" * len(loaded.constants))
        self._results = struct.Struct(
            "=" + "".join(_word_formats(r, 2 + len(r.shape)) for r in body.results)
        )
        self._first_result = Call.SIZE + kernels
        counters = (Heap.PEAK_BYTES, Heap.ALLOCATIONS, Call.DEVICE_READS)
        fields = ("q" if word in counters else "8x" for word in range(Call.SIZE))
        self._counters = struct.Struct("=" + "".join(fields) + "q" * kernels)
        self._status_word = self._first_result + self._results.size // 8
        self._record_type = ctypes.c_int64 * (self._status_word + Status.SIZE)
        self.template = self._record_type()  # Each call starts from a copy.
        self._is_array = [param.is_array for param in body.params]
        if loaded.prints:
            self._trace_callback = self._trace
            self.template[Call.TRACE] = id(self._trace_callback)
        # A call is repeated if a handler raises nothing, and a timer must not repeat its output.
        self._signals = 1 if loaded.prints else len(STOPPING_SIGNALS)

    @abstractmethod
    def __call__(self, args: Sequence[Any], detailed: bool = False) -> tuple[list[Any], Counts]: ...

    @abstractmethod
    def fetch(self, address: int, size: int) -> bytearray:
        """A copy of memory where arrays live."""

    @abstractmethod
    def array(self, lease: Lease | None, address: int, shape: Shape, dtype: np.dtype[Any]) -> Any:
        """The result for a dense array. `lease` is its buffer's, if the result may keep that."""

    def status_of(self, record: Words) -> int:
        """The address of the call's `Status`."""
        return ctypes.addressof(record) + 8 * self._status_word

    def stopped(self, status: Words) -> list[int]:
        """The words of the status of a call that has stopped early."""
        return list(status)

    def recover(self, cause: int, values: list[int]) -> None:
        """Raises the error for a stopped call, or returns if the call should be made again."""
        if cause != Cause.INTERRUPTED:
            raise self.loaded.site(cause).error(values)
        # Python runs the signal's handler now. If that raises nothing, the work is still wanted.

    def run(
        self, args: Sequence[Any], words: Sequence[Any], detailed: bool, again: bool = False
    ) -> tuple[list[Any], Counts]:
        """Calls the entry; `words` are the scalars and addresses of `args` and of the constants.

        Only SIGINT stops a call that is made `again`, or a periodic timer would never let it end.
        """
        sizes = bind_sizes(self.function, args)
        arguments = self._arguments.pack(*[sizes[size] for size in self.function.sizes], *words)
        in_main_thread = threading.get_ident() == threading.main_thread().ident
        while True:
            record = self._record_type.from_buffer_copy(self.template)
            record[Call.STATUS] = self.status_of(record)
            started = time.perf_counter() if detailed else None
            signals = (1 if again else self._signals) * in_main_thread
            try:
                self._support.run(self._entry, record, arguments, signals)
                again |= self._status(record)[Status.CAUSE] == Cause.INTERRUPTED
                if outcome := self._conclude(record, started):
                    return outcome
            finally:
                if record[Heap.FIRST]:
                    self._support.clear(record)

    def _status(self, record: Words) -> Words:
        return (ctypes.c_int64 * Status.SIZE).from_address(record[Call.STATUS])

    def _conclude(self, record: Words, started: float | None) -> tuple[list[Any], Counts] | None:
        """The outcome of an entry that has returned, or None if it should be called again."""
        status = self._status(record)
        if not status[Status.CAUSE]:
            return self._finish(record, started)
        report = self.stopped(status)
        self.recover(report[Status.CAUSE], report[Status.VALUES :])
        for probe in self.loaded.probes:
            probe.clear()
        return None

    def _finish(self, record: Words, started: float | None) -> tuple[list[Any], Counts]:
        counts = self._counts(record)
        if started is not None:
            launches = zip(self.loaded.tables.kernels, record[Call.SIZE : self._first_result])
            kernels = tuple(KernelCount(*kernel, n) for kernel, n in launches if n)
            counts = counts._replace(run_time=time.perf_counter() - started, by_kernel=kernels)
        words = iter(self._results.unpack_from(record, 8 * self._first_result))
        results = []
        for result in self.function.body.results:
            dtype = result.scalar.dtype
            if result.is_array:
                lease, address = _claim(next(words)), next(words)
                shape = tuple([next(words) for _ in result.shape])
                results.append(self.array(lease, address, shape, dtype))
            else:
                results.append(dtype.type(next(words)))
        return results, counts

    def _counts(self, record: Words) -> Counts:
        peak, allocations, reads, *launches = self._counters.unpack_from(record)
        return tuple.__new__(Counts, (sum(launches), reads, allocations, peak, 0.0, 0.0, ()))

    def _trace(self, address: int) -> None:
        trace = self.loaded.trace(ctypes.c_int64.from_address(address).value)
        words = ctypes.cast(address + 8, ctypes.POINTER(ctypes.c_int64))
        dtype, rank = trace.value.scalar.dtype, len(trace.value.shape)
        value: NDArray[Any]
        if not trace.value.is_array:
            value = np.frombuffer(ctypes.string_at(words, 8), dtype)[0]
        elif 0 in (shape := words[1 : 1 + rank]):
            value = np.empty(shape, dtype)
        else:
            strides = [dtype.itemsize * stride for stride in words[1 + rank : 1 + 2 * rank]]
            reach = [(size - 1) * stride for size, stride in zip(shape, strides)]
            low = sum(min(0, distance) for distance in reach)
            memory = self.fetch(words[0] + low, sum(map(abs, reach)) + dtype.itemsize)
            value = np.ndarray(shape, dtype, memory, -low, strides)
        print(f"{trace.label}: {value}")
