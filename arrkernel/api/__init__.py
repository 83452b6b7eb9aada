"""Compiled programs and functions, as Python calls them."""
