"""Loads the thread pool that runs the CPU's kernels, and sets its size."""

import ctypes
import operator
import os

from arrc.codegen.cpu.threads.thread_pool import MAX_THREADS, thread_pool_module
from arrc.runtime import resources
from arrc.runtime.llvm_jit import Library
from arrc.runtime.locks import once


class _ThreadPool:
    """Code that is loaded later can call it. It is never unloaded, since its workers never end."""

    def __init__(self) -> None:
        threads = _first_count()
        self._library = library = Library(thread_pool_module())
        library.publish()
        self.resize = library.function("arr_resize_pool", ctypes.c_int64, ctypes.c_int64)
        reset = library.function("arr_reset_pool", None)
        reset()
        os.register_at_fork(after_in_child=reset)
        self.resize(threads)


thread_pool = once(_ThreadPool)


def set_threads(count: int) -> int:
    """Sets how many threads the `cpu` back end uses from now on, and returns the former number.

    At first that is `ARR_THREADS` or `OMP_NUM_THREADS` from the environment, or else one for each
    core that the process may use.
    """
    count = operator.index(count)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    former: int = thread_pool().resize(count)
    return former


def _first_count() -> int:
    if text := os.environ.get("ARR_THREADS", "").strip():
        if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
            raise ValueError(f"ARR_THREADS must be a number from 1 to {MAX_THREADS}, not {text!r}")
        return int(text)
    # Dask and joblib set this for their workers. It may be a list, with a number for each level.
    text = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min((int(text) if text.isdecimal() else 0) or resources.cores(), MAX_THREADS)
