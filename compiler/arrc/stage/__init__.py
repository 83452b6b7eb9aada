"""From a checked program to IR, by running it on symbolic data."""
