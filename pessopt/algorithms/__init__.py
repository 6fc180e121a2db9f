"""Drivers: they loop over solvers and keep their certificates."""
