"""Runs compiled code: the JIT, memory, the devices, and the calls from Python."""
