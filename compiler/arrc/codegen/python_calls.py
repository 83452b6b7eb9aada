"""The boundary between Python and host code: `arr_run` goes in, and `call_python` comes back out.

Python runs a signal's handler in whatever Python code the main thread executes next, so any
callback can raise at any point. ctypes would swallow that exception and return an undefined value.
So host code calls Python only through `call_python`, which leaves the exception pending and stops
the call; `arr_run` then raises it. To add a callback:

    record[word] = id(function)                             Python; keep `function` alive
    host.call_python(host.record.get(word, POINTER), n)     host code; calls `function(n)`

`n` is one word, often the address of a record that the function reads and writes. Kernels cannot
call Python, since an exception is pending only on the thread that raised it.

No Python runs during the rest of a call, so `arr_run` wraps the C handlers of `STOPPING_SIGNALS`.
The wrapper passes the signal on to Python, and sets the word that loops poll.
"""

from __future__ import annotations

import signal

from arrc.codegen.emitter import NULL
from arrc.codegen.llvm import BIT, INT, POINTER, VOID, WORD, Code, Module, Value
from arrc.codegen.records import Call, Cause, Record, Status

STOPPING_SIGNALS = (signal.SIGINT, signal.SIGALRM)
_ACTION_BYTES = 256  # Room for a `struct sigaction`, whose first word is the handler.

# The words of the global state.
_FOREGROUND = 0  # The status of the call that the main thread is in, or null.
_IN_HANDLER = 1  # How many threads are in the wrapper, and may still write to that status.
_WRAPPED = 2  # The wrapped handler of each signal, by its number.


def define_python_calls(module: Module) -> None:
    words = _WRAPPED + max(STOPPING_SIGNALS) + 1
    module.declarations["signals"] = f"@signals = internal global [{words} x i64] zeroinitializer"
    for define in (_call_python, _drop, _on_signal, _run):
        define(module)


def call_python(status: Record, function: Value, argument: Value, result: Value = NULL) -> Value:
    """Calls a Python function on a word, and tells whether the call must stop.

    If the function returns and `result` is an address, a reference to its value is stored there.
    The caller gives that up with `arr_drop`.
    """
    code = status.code
    word = code.cast("ptrtoint", argument, WORD)
    return code.call("arr_call_python", BIT, status.address, function, word, result)


def _stopped(status: Record) -> Value:
    return status.get(Status.CAUSE, volatile=True).ne(Cause.NONE)


def _call_python(module: Module) -> None:
    code = module.define("arr_call_python", BIT, [POINTER, POINTER, WORD, POINTER])
    status, (function, word, result) = Record(code, code.params[0]), code.params[1:]
    with code.when(_stopped(status)):  # An exception may be pending already.
        code.ret(1)
    gil, value = code.call("PyGILState_Ensure", INT), code.slot(NULL)
    argument = code.call("PyLong_FromLongLong", POINTER, word)
    with code.when(argument.ne(NULL)):
        value.set(code.call("PyObject_CallOneArg", POINTER, function, argument))
        code.call("Py_DecRef", VOID, argument)
    with code.when(value.get().eq(NULL)):
        status.set(Status.CAUSE, Cause.INTERRUPTED, volatile=True)
    with code.either(result.ne(NULL)) as otherwise:
        code.store(value.get(), result)
        otherwise()
        code.call("Py_DecRef", VOID, value.get())
    code.call("PyGILState_Release", VOID, gil)
    code.ret(_stopped(status))


def _drop(module: Module) -> None:
    """Gives up a reference to a Python object, unless it is null."""
    code = module.define("arr_drop", VOID, [POINTER])
    with code.when(code.params[0].ne(NULL)):
        gil = code.call("PyGILState_Ensure", INT)
        code.call("Py_DecRef", VOID, code.params[0])
        code.call("PyGILState_Release", VOID, gil)
    code.ret()


def _state(code: Code) -> Record:
    return Record(code, Value(POINTER, "@signals", code))


def _add(code: Code, word: int, amount: int) -> Value:
    return code.atomic("add", _state(code).at(word), code.word(amount), "seq_cst")


def _on_signal(module: Module) -> None:
    """The wrapper. The system may run it on any thread."""
    code = module.define("arr_on_signal", VOID, [INT, POINTER, POINTER], "internal")
    wrapped = _state(code).get(code.resize(code.params[0], WORD) + _WRAPPED, POINTER)
    code.call(wrapped, VOID, *code.params)
    _add(code, _IN_HANDLER, 1)
    status = code.cast("inttoptr", _add(code, _FOREGROUND, 0), POINTER)
    with code.when(status.ne(NULL)):
        Record(code, status).set(Status.CAUSE, Cause.INTERRUPTED, volatile=True)
    _add(code, _IN_HANDLER, -1)
    code.ret()


def _wrap(code: Code, number: int, wanted: Value) -> Record:
    """Wraps a signal's handler if it has one. Gives the former action, with no handler if not."""
    wrapper, name = code.module.functions["arr_on_signal"].address, code.constant(INT, number)
    action, former = (Record(code, code.stack(_ACTION_BYTES)) for _ in range(2))
    former.set(0, 0)
    with code.when(wanted):
        code.call("sigaction", INT, name, NULL, action.address)
        is_function = ~action.get(0).below(max(signal.SIG_DFL, signal.SIG_IGN) + 1)
        with code.when(is_function & action.get(0, POINTER).ne(wrapper)):
            _state(code).set(_WRAPPED + number, action.get(0))
            action.set(0, wrapper)
            code.call("sigaction", INT, name, action.address, former.address)
    return former


def _unwrap(code: Code, number: int, former: Record) -> None:
    wrapper, name = code.module.functions["arr_on_signal"].address, code.constant(INT, number)
    found = Record(code, code.stack(_ACTION_BYTES))
    with code.when(former.get(0).ne(0)):
        code.call("sigaction", INT, name, former.address, found.address)
        with code.when(found.get(0, POINTER).ne(wrapper)):  # A callback has set its own.
            code.call("sigaction", INT, name, found.address, NULL)


def _run(module: Module) -> None:
    """Calls an entry, which the first so many of `STOPPING_SIGNALS` stop.

    Only the main thread asks for any. The caller holds the GIL, and checks for an exception.
    """
    code = module.define("arr_run", VOID, [POINTER, POINTER, POINTER, WORD])
    entry, call, arguments, signals = code.params
    record, foreground = Record(code, call), _state(code).at(_FOREGROUND)
    status, outer = record.inner(Call.STATUS), code.slot(0)
    with code.when(signals > 0):
        outer.set(code.atomic("xchg", foreground, record.get(Call.STATUS), "seq_cst"))
    former = [_wrap(code, number, signals > k) for k, number in enumerate(STOPPING_SIGNALS)]
    # A signal that came just before the wrapping would otherwise wait for the whole call.
    with code.either(code.call("PyErr_CheckSignals", INT).eq(0)) as otherwise:
        thread = code.call("PyEval_SaveThread", POINTER)
        code.call(entry, VOID, call, arguments)
        with code.when(record.get(Call.DEVICE).ne(0)):
            code.call("arr_wait", BIT, call)
        code.call("PyEval_RestoreThread", VOID, thread)
        otherwise()
        status.set(Status.CAUSE, Cause.INTERRUPTED, volatile=True)
    for number, action in zip(STOPPING_SIGNALS, former):
        _unwrap(code, number, action)
    with code.when(signals > 0):
        code.atomic("xchg", foreground, outer.get(), "seq_cst")
        with code.forever() as done:
            code.jump_if(_add(code, _IN_HANDLER, 0).eq(0), done)
    code.ret()
