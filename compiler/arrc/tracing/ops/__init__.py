"""The operations of `arrkernel.ops`."""
