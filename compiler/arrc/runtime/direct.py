"""The fast path for small calls on the CPU: packs arguments and builds results in native code.

It is what a C extension would do, but generated, so that installing needs no C compiler. One
routine serves all functions, driven by a table for each, its `Plan`. It reads Python's objects
through the binary interfaces of CPython and NumPy, if `object_layout.py` finds them as assumed, and
leaves whatever is unusual to `native.py`.
Without it a tiny call is slower than JAX's; docs/cpu.md has the times.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from ctypes import c_void_p, py_object
from enum import IntEnum
from typing import Any

import numpy as np

from arrc.codegen.emitter import NULL
from arrc.codegen.llvm import INT, POINTER, VOID, WORD, Code, Module, Value
from arrc.codegen.records import Call, Record, Status
from arrc.ir.nodes import Function
from arrc.ir.types import Atom, Const
from arrc.runtime import object_layout
from arrc.runtime.llvm_jit import Library
from arrc.runtime.locks import once
from arrc.runtime.object_layout import PAYLOAD, SHAPE, TYPE

MAX_WORDS = 512
MAX_RESULT_BYTES = 1 << 14  # Copying a result is quickest up to about here.

_NAME = ctypes.c_char_p(b"direct_call")


class Plan(IntEnum):
    """How to call one function. Three tables follow it, and it says at which words they start."""

    ENTRY = 0
    STATUS_WORD = 1
    FIRST_RESULT = 2
    NUMPY_SCALAR = 3  # PyArray_Scalar
    NUMPY_EMPTY = 4  # PyArray_Empty
    NONE = 5
    WORDS = 6  # The entry's words with the constants filled in, then any fixed sizes.
    WORD_COUNT = 7
    STEPS = 8
    STEP_COUNT = 9
    RESULTS = 10
    RESULT_COUNT = 11


class Step(IntEnum):
    """Takes a dimension of an argument, or with -1 its payload, and sets or checks a word."""

    ARGUMENT = 0
    TYPE = 1
    DIMENSION = 2
    WORD = 3
    CHECKS = 4
    SIZE = 5


class Result(IntEnum):
    DTYPE = 0
    ITEM_BYTES = 1
    RANK = 2
    SIZE = 3


def direct_call(
    function: Function, entry: int, constants: Sequence[int], status_word: int, first_result: int
) -> Any:
    """A function of a fresh `Call` record, a list of arguments and `arr_run`'s count of signals.

    It gives the results, or else None. Then the record has a status if the entry has been run.
    """
    variables: list[Atom] = [*function.sizes, *function.body.params]
    dims = [dim for param in function.body.params for dim in param.shape]
    fixed = list(dict.fromkeys(dim for dim in dims if isinstance(dim, Const)))
    words = [0] * len(variables) + [*constants, *(dim.value for dim in fixed)]
    if len(words) > MAX_WORDS or not object_layout.AS_ASSUMED:
        return lambda *_: None
    numbers = {var: k for k, var in enumerate(variables)}
    numbers |= {dim: k for k, dim in enumerate(fixed, len(words) - len(fixed))}
    results = [(id(r.scalar.dtype), r.scalar.size, len(r.shape)) for r in function.body.results]
    _, method, numpy_functions = _load()
    plan = [entry, status_word, first_result, *numpy_functions, id(None)]
    rows: list[int] = []
    for table in ([(word,) for word in words], [*_steps(function, numbers)], results):
        plan += [len(Plan) + len(rows), len(table)]
        rows += [word for row in table for word in row]
    bind = object_layout.python_api("PyCFunction_NewEx", py_object, c_void_p, py_object, c_void_p)
    return bind(method, np.array(plan + rows, np.int64), None)


def _steps(function: Function, numbers: dict[Atom, int]) -> Iterator[tuple[int, ...]]:
    params = function.body.params
    for k, param in enumerate(params):
        kind = np.ndarray if param.is_array else param.scalar.dtype.type
        yield k, id(kind), -1, numbers[param], False
    unset = set(function.sizes)
    for k, param in enumerate(params):
        for axis, dim in enumerate(param.shape):
            yield k, id(np.ndarray), axis, numbers[dim], dim not in unset
            unset.discard(dim)


@once
def _load() -> tuple[Library, Any, list[int]]:
    """The routine's library and `PyMethodDef`, and the two functions that it needs of NumPy."""
    module = Module()
    _call(module)
    library = Library(module, level=1)
    fast_call = 0x80
    method = (c_void_p * 4)(ctypes.cast(_NAME, c_void_p), library.address("arr_direct"), fast_call)
    slots = object_layout.NUMPY_SCALAR, object_layout.NUMPY_EMPTY
    return library, method, [*map(object_layout.numpy_api, slots)]


def _call(module: Module) -> None:
    """A built-in method of the array that holds the plan."""
    code = module.define("arr_direct", POINTER, [POINTER, POINTER, WORD])
    owner, given = (Record(code, param) for param in code.params[:2])
    plan, call, arguments = owner.inner(PAYLOAD), given.inner(0).inner(PAYLOAD), given.inner(1)
    signals = code.call("PyLong_AsLongLong", WORD, given.get(2, POINTER))
    give_up = code.label()

    words = _pack(plan, arguments.address, give_up)
    status = Record(code, call.at(plan.get(Plan.STATUS_WORD)))
    call.set(Call.STATUS, status.address)
    code.call("arr_run", VOID, plan.get(Plan.ENTRY, POINTER), call.address, words, signals)
    with code.when(code.call("PyErr_Occurred", POINTER).ne(NULL)):
        code.ret(NULL)
    code.jump_if(status.get(Status.CAUSE).ne(0), give_up)
    results = _unpack(plan, call, give_up)
    code.call("arr_clear", VOID, call.address)
    code.ret(results)

    code.place(give_up)
    code.ret(code.call("Py_NewRef", POINTER, plan.get(Plan.NONE, POINTER)))


def _pack(plan: Record, arguments: Value, give_up: str) -> Value:
    code = plan.code
    words = Record(code, code.stack(8 * MAX_WORDS))
    initial = plan.at(plan.get(Plan.WORDS))
    code.call("memcpy", POINTER, words.address, initial, 8 * plan.get(Plan.WORD_COUNT))
    with code.count(0, plan.get(Plan.STEP_COUNT)) as k:
        step = Record(code, plan.at(plan.get(Plan.STEPS) + k * Step.SIZE))
        item = Record(
            code, code.call("PyList_GetItem", POINTER, arguments, step.get(Step.ARGUMENT))
        )
        code.jump_if(item.get(TYPE).ne(step.get(Step.TYPE)), give_up)
        axis, word = step.get(Step.DIMENSION), step.get(Step.WORD)
        with code.either(axis < 0) as otherwise:
            words.set(word, item.get(PAYLOAD))
            otherwise()
            length = item.inner(SHAPE).get(axis)
            code.jump_if(step.get(Step.CHECKS).ne(0) & length.ne(words.get(word)), give_up)
            words.set(word, length)
    return words.address


def _unpack(plan: Record, call: Record, give_up: str) -> Value:
    """A list of copies of the results."""
    code, count = plan.code, plan.get(Plan.RESULT_COUNT)
    results, abandon, done = code.call("PyList_New", POINTER, count), code.label(), code.label()
    code.jump_if(results.eq(NULL), abandon)
    word, made = code.slot(plan.get(Plan.FIRST_RESULT)), code.empty_slot(POINTER)
    with code.count(0, count) as k:
        result = Record(code, plan.at(plan.get(Plan.RESULTS) + k * Result.SIZE))
        left, rank = Record(code, call.at(word.get())), result.get(Result.RANK)
        with code.either(rank.eq(0)) as otherwise:
            scalar, dtype = plan.get(Plan.NUMPY_SCALAR, POINTER), result.get(Result.DTYPE, POINTER)
            made.set(code.call(scalar, POINTER, left.address, dtype, NULL))
            code.jump_if(made.get().eq(NULL), abandon)
            word.set(word.get() + 1)
            otherwise()
            made.set(_array(code, plan, result, left, abandon))
            word.set(word.get() + 2 + rank)
        code.call("PyList_SetItem", INT, results, k, made.get())
    code.jump(done)

    code.place(abandon)
    code.call("PyErr_Clear", VOID)
    code.call("Py_DecRef", VOID, results)
    code.jump(give_up)
    code.place(done)
    return results


def _array(code: Code, plan: Record, result: Record, left: Record, abandon: str) -> Value:
    """`left` holds what the entry left: a lease, an address and a shape."""
    rank, size = result.get(Result.RANK), code.slot(result.get(Result.ITEM_BYTES))
    with code.count(0, rank) as axis:
        size.set(size.get() * left.get(2 + axis))
    code.jump_if(size.get() > MAX_RESULT_BYTES, abandon)
    dtype = code.call("Py_NewRef", POINTER, result.get(Result.DTYPE, POINTER))
    options = code.resize(rank, INT), left.at(2), dtype, code.constant(INT, 0)
    array = Record(code, code.call(plan.get(Plan.NUMPY_EMPTY, POINTER), POINTER, *options))
    code.jump_if(array.address.eq(NULL), abandon)
    code.call("memcpy", POINTER, array.get(PAYLOAD, POINTER), left.get(1, POINTER), size.get())
    return array.address
