"""SIMD code generation."""
