"""The anchored critic: problem (14) with each regression's support and trimmed rows frozen.

    c_h = a_h + M_h·w_{h+1}  on the support T_h, and 0 elsewhere         step[h].anchor

That makes (14) a mixed-integer second-order cone program.
"""

from collections.abc import Sequence

import pyomo.environ as pyo

from pessopt.models.critic.bounds import Bounds
from pessopt.models.critic.pessimistic import pessimistic_critic
from pessopt.models.sparsity import times
from pessopt.problems.critic import AnchoredCritic


def anchored_critic(anchored: AnchoredCritic, bounds: Sequence[Bounds]) -> pyo.ConcreteModel:
    m = pessimistic_critic(anchored.critic, bounds)
    m.name = "anchored_critic"
    for h, b in m.step.items():
        a, M = anchored.anchors[h].offset, anchored.anchors[h].slope
        following = anchored.critic.successor(h)
        b.anchor = pyo.Constraint(b.T, doc="c = a + M·(the next step's w)")
        for k, j in enumerate(b.T):
            future = 0 if following is None else times(M[k], m.step[following].w)
            b.anchor[j] = b.centre[j] == float(a[k]) + future
    return m
