"""The optimal gain of a known MDP, on HiGHS."""

import numpy as np

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.instances.average.mdp import TabularMDP
from pessopt.models.average.gain import optimal_gain_model
from pessopt.solvers.mip.solve import solve_model


def optimal_gain(mdp: TabularMDP, solver: str = "highs") -> Array:
    """The best long-run mean reward from each start."""
    low, unit = float(mdp.rewards.min()), float(np.ptp(mdp.rewards)) or 1.0
    model = optimal_gain_model(mdp.transitions, (mdp.rewards - low) / unit)
    status = solve_model(model, solver).status
    require(status == "optimal", f"{solver} ended as {status} on this MDP; try another solver")
    return low + unit * np.array([gain.value for gain in model.g.values()], np.float64)
