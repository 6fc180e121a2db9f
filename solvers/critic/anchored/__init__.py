"""The native solvers of the anchored critic."""
