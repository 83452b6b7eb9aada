"""Runs compiled code, and the reference interpreter.

executable.py   what every back end offers: a callable on flat scalars and arrays
native.py       one call of host code; cpu.py and gpu.py say where its arrays live
direct.py       the fast path for small calls on the CPU
jit.py          LLVM IR to loaded machine code, through the disk cache in cache.py
pool.py         the memory pool; host_memory.py has the CPU's, and resources.py its limits
background.py   the thread on which LLVM and finalisers run, out of reach of signals
threads.py      loads and sizes the thread pool
device.py       what a GPU (cuda.py) and its emulator (emulator.py) have in common
interpreter.py  the reference back end
"""
