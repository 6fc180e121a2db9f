"""The pessimistic fixed point, as a mixed-integer second-order cone program."""

import math

import numpy as np
import pyomo.environ as pyo

from pessopt.problems.average import AverageProblem


def fixed_point_model(problem: AverageProblem) -> pyo.ConcreteModel:
    """max ΣV  s.t.  V ≤ F(V), whose solution is the fixed point because F is monotone.

    V = N·gain + h with h ≥ 0. In each state, binaries choose either to back up min V,

        gain + h(s) ≤ maxₐ r(s, a),

    or a pair and a set U of its successors with p(U) ≥ β:

        gain + h(s) ≤ r + γ·(p·W − b − 5/N),   b ≥ β·t,   b² ≥ β·Var W,
        W ≤ h,   W ≤ t,   W = t on U.

    Any such W is its own clipping and lies below h, so its backup is at most T's.
    The objective is (1 − γ) times the mean of V, which has the size of a reward.
    """
    c, beta, leak = problem.counts, problem.beta, problem.leak
    pair_of, share = c.pair_of_entry, c.count / c.visits[c.pair_of_entry]
    best_reward, margin = problem.best_reward, problem.margin
    # The best state's backup keeps at most 1 − β of its own h.
    least, most = problem.least_gain, best_reward.max()
    kept = (1 - leak) * np.where(problem.usable, 1 - beta, 0)
    big = float(((c.reward - least) / (1 - kept)).max())
    idle = big + most + margin  # frees an unchosen option's row, with its W and b at 0

    m = pyo.ConcreteModel("average_reward")
    m.S = pyo.RangeSet(0, c.n_states - 1)
    m.pairs = pyo.Set(initialize=np.flatnonzero(problem.usable).tolist())
    m.entries = pyo.Set(initialize=np.flatnonzero(problem.usable[pair_of]).tolist())

    m.gain = pyo.Var(bounds=(least, most))
    m.h = pyo.Var(m.S, bounds=(0, big))
    m.floor = pyo.Var(m.S, domain=pyo.Binary)
    m.chosen = pyo.Var(m.pairs, domain=pyo.Binary)
    m.in_u = pyo.Var(m.entries, domain=pyo.Binary)
    m.t = pyo.Var(m.pairs, bounds=(0, big))
    m.w = pyo.Var(m.entries, bounds=(0, big))
    m.b = pyo.Var(m.pairs, bounds=(0, big))
    m.deviation = pyo.Var(m.entries, bounds=(-big, big))
    m.mean = pyo.Var(m.pairs, bounds=(0, big))

    def pairs_at(s: int) -> list[int]:
        return [i for i in range(c.first_pair[s], c.first_pair[s + 1]) if problem.usable[i]]

    m.one_option = pyo.Constraint(
        m.S, rule=lambda m, s: m.floor[s] + sum(m.chosen[i] for i in pairs_at(s)) == 1
    )
    m.floor_backup = pyo.Constraint(
        m.S, rule=lambda m, s: m.gain + m.h[s] <= best_reward[s] + idle * (1 - m.floor[s])
    )
    m.clipped_backup = pyo.Constraint(
        m.pairs,
        rule=lambda m, i: (
            m.gain + m.h[c.state[i]]
            <= c.reward[i] + (1 - leak) * (m.mean[i] - m.b[i] - margin) + idle * (1 - m.chosen[i])
        ),
    )
    m.mass_of_u = pyo.Constraint(
        m.pairs,
        rule=lambda m, i: (
            sum(min(c.count[e] / problem.clipped_count[i], 1) * m.in_u[e] for e in c.entries(i))
            >= m.chosen[i]
        ),
    )
    m.below_h = pyo.Constraint(m.entries, rule=lambda m, e: m.w[e] <= m.h[c.successor[e]])
    m.below_t = pyo.Constraint(m.entries, rule=lambda m, e: m.w[e] <= m.t[pair_of[e]])
    m.level_on_u = pyo.Constraint(
        m.entries, rule=lambda m, e: m.w[e] >= m.t[pair_of[e]] - big * (1 - m.in_u[e])
    )
    m.mean_of_w = pyo.Constraint(
        m.pairs, rule=lambda m, i: m.mean[i] == sum(share[e] * m.w[e] for e in c.entries(i))
    )
    m.deviation_of_w = pyo.Constraint(
        m.entries,
        rule=lambda m, e: (
            m.deviation[e] == math.sqrt(beta[pair_of[e]] * share[e]) * (m.w[e] - m.mean[pair_of[e]])
        ),
    )
    m.span_penalty = pyo.Constraint(m.pairs, rule=lambda m, i: m.b[i] >= beta[i] * m.t[i])
    m.variance_penalty = pyo.Constraint(
        m.pairs, rule=lambda m, i: sum(m.deviation[e] ** 2 for e in c.entries(i)) <= m.b[i] ** 2
    )
    m.objective = pyo.Objective(
        expr=m.gain + leak * sum(m.h.values()) / c.n_states, sense=pyo.maximize
    )
    return m
