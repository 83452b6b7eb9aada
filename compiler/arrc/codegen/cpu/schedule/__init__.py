"""The analyses behind a kernel's loops: uniformity, gang sizes, index-set splitting and work."""
