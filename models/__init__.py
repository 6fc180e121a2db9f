"""Pyomo formulations: a problem in, a model out. Nothing here solves, prints or reads files."""
