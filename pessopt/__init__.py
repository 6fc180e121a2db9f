"""Inspect, compare and export exact pessimistic critics, and learn policies from poisoned logs."""

import lazy_loader

# The stub beside this file lists the public names. Each loads on first use, so that the command
# line starts without NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
