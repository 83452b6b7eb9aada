"""The ML-style module system, and imports."""
