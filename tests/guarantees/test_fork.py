"""A child process can compile, whatever the parent's other threads were doing at the fork."""

import os
import subprocess
import sys

SCRIPT = """
import itertools, os, signal, threading, time, warnings
import arrkernel

warnings.simplefilter("ignore", DeprecationWarning)
double = arrkernel.jit(lambda x: x * 2, backend="cpu")
stop = threading.Event()

def compile_and_run(k):
    return arrkernel.compile(f"entry f (xs: []i64) = map (+ {k}) xs", "cpu").f([1])[0] == k + 1

def compile_on():  # Its first compilation imports the back end.
    assert double(2) == 4
    for k in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
        assert compile_and_run(k)

def hold_llvm():  # As Numba does when it compiles.
    import llvmlite.binding as llvm
    with llvm.ffi.lib._lock:
        held.set()
        time.sleep(0.1)

def fork(k):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if compile_and_run(1000 + k) and double(3) == 6 else 1)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)

(compiler := threading.Thread(target=compile_on)).start()
for k in range(6):
    time.sleep(0.02)
    fork(k)
stop.set()
compiler.join()
held = threading.Event()
threading.Thread(target=hold_llvm).start()
held.wait()
fork(6)
"""


def test_forks_while_another_thread_compiles():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=500)
    assert (done.stdout.split(), done.stderr) == (["0"] * 7, "")
