"""One file for each kind of GPU kernel."""
