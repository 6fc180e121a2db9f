"""Two objects from the first paper's proofs, computed exactly."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.instances.mdp import MDP


def induced_rewards(mdp: MDP, features: Array, policy: Any, weights: Array) -> Array:
    """The rewards (38), as (H, S, A), under which the policy's Q-function is the critic's φ·w_h.

    Pass them to `mdp.q_values` to evaluate any policy in the induced MDP.
    """
    q: Array = np.einsum("saj,hj->hsa", features, weights)
    values = (mdp.tabulate(policy) * q).sum(axis=2)
    for h in range(mdp.horizon - 1):
        q[h] -= mdp.expect(values[h + 1])
    return q


@dataclass(frozen=True)
class JensenGap:
    gap: float  # E max_S zᵀ_S Σ⁻¹ z_S − max_S E zᵀ_S Σ⁻¹ z_S
    claimed: float  # (1 − 2·exp(−d/8))·s/λ
    holds: bool  # gap ≥ claimed
    holds_from: int  # the least d above 4s from which the claim never fails


def jensen_gap(features: int, sparsity: int, ridge: float = 1.0) -> JensenGap:
    """Proposition 4.4: z has d fair 0/1 entries, Σ = λI, and |S| = 2s.

    With K ones the maximum is min(K, 2s)/λ, so the gap is (s − E(2s − K)₊)/λ. From d = 8s on,
    Hoeffding's inequality proves the claim; the cases below that are computed.
    """
    require(1 <= sparsity <= features / 2, f"`sparsity` is {sparsity}; give 1 to {features // 2}")
    require(ridge > 0, f"`ridge` is {ridge}; give a number above 0")

    def holds(d: int) -> bool:
        return _log_shortfall(d, 2 * sparsity) <= math.log(2 * sparsity) - d / 8

    failures = [d for d in range(4 * sparsity + 1, 8 * sparsity) if not holds(d)]
    return JensenGap(
        gap=(sparsity - math.exp(_log_shortfall(features, 2 * sparsity))) / ridge,
        claimed=(1 - 2 * math.exp(-features / 8)) * sparsity / ridge,
        holds=holds(features),
        holds_from=max(failures, default=4 * sparsity) + 1,
    )


def _log_shortfall(d: int, size: int) -> float:
    """ln E(size − K)₊ for K ~ Binomial(d, ½), in logarithms because both sides underflow."""
    k = np.arange(size)
    log_law = gammaln(d + 1) - gammaln(k + 1) - gammaln(d - k + 1) - d * math.log(2)
    return float(logsumexp(log_law + np.log(size - k)))
