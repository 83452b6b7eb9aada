"""Accelerate's operations, as `arrkernel.ops` offers them."""
