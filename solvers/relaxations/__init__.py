"""Continuous relaxations: as bounds, as critics for the actor, and side by side."""

from pessopt.solvers.relaxations.critic import solve_relaxed_critic

__all__ = ["solve_relaxed_critic"]
