"""PessOpt, problem (14) of "Sparse Offline Reinforcement Learning with Corruption Robustness".

    min  p·w₀                                                            start_value
    s.t. ‖w_h − c_h‖²_{Σ_h} ≤ α_h²                                       step[h].ellipsoid
         ‖w_h‖₁ ≤ B_h                                                    step[h].ball
         ‖w_h‖₀ ≤ s                                                      step[h].sparsity

Steps count from 0. p holds the start features averaged over the policy, and
Σ_h = Z_hᵀZ_h/N + (λ + ε)·I. The centre c_h is the regression of r_h + Ψ_{h+1}·w_{h+1} on Z_h. Here
it is still free: the exact and the anchored critic each add the constraints that tie it.
"""

from collections.abc import Sequence

import numpy as np
import pyomo.environ as pyo

from pessopt.models.critic.bounds import Bounds, covariance_root
from pessopt.models.sparsity import at_most, dot, l1_ball, sparse_vector, squared_norm, times
from pessopt.problems.critic import CriticProblem


def pessimistic_critic(critic: CriticProblem, bounds: Sequence[Bounds]) -> pyo.ConcreteModel:
    m = pyo.ConcreteModel("pessimistic_critic")
    m.s = pyo.Param(initialize=critic.sparsity, mutable=True, doc="most nonzero weights")
    m.K = pyo.Param(initialize=critic.trim, mutable=True, doc="episodes that each centre trims")
    m.lam = pyo.Param(initialize=critic.ridge, mutable=True, doc="λ, the ridge of each centre")

    def step(b: pyo.Block, h: int) -> None:
        alpha, (lower, upper) = critic.steps[h].alpha, bounds[h].centre_by_feature
        b.alpha = pyo.Param(initialize=alpha, mutable=True, doc="α, radius of the ellipsoid")
        b.B = pyo.Param(initialize=critic.steps[h].l1, mutable=True, doc="radius of the ℓ1 ball")
        b.w = sparse_vector(bounds[h].weights)
        b.T = pyo.Set(initialize=bounds[h].support.tolist(), doc="where c may be nonzero")
        b.centre = pyo.Var(b.T, bounds=lambda _, j: (lower[j], upper[j]), doc="c")

        features = np.union1d(bounds[h].weights.live, bounds[h].support)
        R = covariance_root(critic, h, features, critic.regulariser)
        move = [
            (b.w.x[j] if j in b.w.J else 0) - (b.centre[j] if j in b.T else 0) for j in features
        ]
        b.u = pyo.Var(range(len(R)), bounds=(-alpha, alpha), doc="R(w − c), where RᵀR = Σ")
        b.u_is = pyo.Constraint(range(len(R)), rule=lambda b, k: b.u[k] == dot(R[k], move))

        inside = squared_norm(b.u.values()) <= b.alpha**2 if b.u else pyo.Constraint.Skip
        b.ellipsoid = pyo.Constraint(expr=inside, doc="‖w − c‖²_Σ ≤ α²")
        b.ball = l1_ball(b.w, b.B)
        b.sparsity = at_most(b.w, m.s)

    m.step = pyo.Block(range(critic.horizon), rule=step)
    m.start_value = pyo.Objective(expr=times(critic.start, m.step[0].w), doc="p·w₀")
    return m
