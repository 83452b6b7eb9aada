"""Chooses how each loop nest is ordered, split and vectorised."""
