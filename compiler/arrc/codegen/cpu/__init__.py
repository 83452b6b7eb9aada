"""Kernels for the CPU: `kernel` shares a space among threads, and `plan` chooses their vectors."""
