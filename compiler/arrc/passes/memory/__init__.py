"""Memory planning: the passes that give every array a buffer, and then need fewer buffers.

    allocate            destinations → short_circuit → explicit `Alloc` and `Place` → schedule
    reuse-memory        scratch → reuse
    lower-allocations   schedule
    double-buffer       double_buffer

They share the liveness analysis of `ir/analysis/storage.py`. `accesses` is their dependence test,
`sizes` compares buffers' sizes, and `hoisting` and `lifting` say how early something can run.
"""
