"""The GPU back end: host code that launches kernels, and the kernels (docs/gpu.md).

`host.py` chooses a kernel for each parallel operation, and `kernels/` has one file for each kind.
Kernels are written against the few primitives of `machine.py`. `nvvm.py` implements those for
CUDA and `emulator/` for a CPU, and nothing else here knows which is in use.
"""
