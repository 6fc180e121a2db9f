"""Experiments on known problems: baselines, grids of runs, and rates."""
