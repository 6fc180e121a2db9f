"""Solvers of the robust sparse regressions."""
