"""Pyomo models on SCIP, HiGHS, OR-Tools or any installed solver."""
