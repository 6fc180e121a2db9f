"""Solver files, and solutions read back from outside solvers."""
