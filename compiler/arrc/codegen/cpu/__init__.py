"""The CPU back end. `host` cuts a kernel into chunks, `threads` runs them, `schedule` lays out each
loop nest, and `simd` emits its vector code. The numbers that steer them are in `tuning`.
"""
