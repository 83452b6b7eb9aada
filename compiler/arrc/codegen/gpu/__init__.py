"""The GPU back end: host code that launches kernels, and the kernels.

Kernels are written against the few primitives of `machine.Machine`. `nvvm` implements those for
CUDA and `emulated` for a CPU, and nothing else here knows which is in use.
"""
