"""Whether an MDP is sparse and linear in given features: Assumption 2.1 of the first paper."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pessopt.arrays import Array
from pessopt.instances.mdp import MDP

MAX_SUPPORT = 40
_MAX_SIGNED = 12  # largest support whose sign vectors are all tried
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    limit: float

    @property
    def holds(self) -> bool:
        return self.value <= self.limit + _ROUNDING

    def as_json(self) -> dict[str, str | float | bool]:
        return {"name": self.name, "value": self.value, "limit": self.limit, "holds": self.holds}


@dataclass(frozen=True, eq=False)
class Assumptions:
    checks: tuple[Check, ...]
    support: tuple[int, ...] | None  # None: no exact linear model was found
    theta: Array | None = None  # (d,)
    mu: Array | None = None  # (d, S)

    @property
    def hold(self) -> bool:
        return all(check.holds for check in self.checks)


def range_checks(features: Array, rewards: Array) -> list[Check]:
    return [
        Check("largest |feature|", float(max(features.max(), -features.min())), 1.0),
        Check(
            "reward's distance from [0, 1]", float(max(0, -rewards.min(), rewards.max() - 1)), 0.0
        ),
    ]


def check_assumptions(mdp: MDP, features: Array, sparsity: int | None = None) -> Assumptions:
    """Recover θ and μ from the dynamics, and measure each norm that the paper bounds.

    A pass is a proof. A failed rank check disproves sparsity; the other failures concern the model
    that a greedy search found.
    """
    live = ~mdp.terminal
    phi = features[live].reshape(-1, features.shape[2])
    targets = np.column_stack(
        [mdp.rewards[live].ravel(), mdp.transitions[live].reshape(len(phi), -1)]
    )
    paid = np.broadcast_to(mdp.payoffs, mdp.transitions.shape)[live][mdp.transitions[live] > 0]
    checks = range_checks(phi, np.array([paid.min() - mdp.noise, paid.max() + mdp.noise]))
    most = MAX_SUPPORT if sparsity is None else sparsity
    span = _column_space(targets)
    checks.append(Check("rank of rewards and transitions", span.shape[1], most))
    if span.shape[1] > max(most, MAX_SUPPORT):
        return Assumptions(tuple(checks), None)

    support = _spanning_features(phi, span, max(most, MAX_SUPPORT))
    fitted = np.linalg.lstsq(phi[:, support], targets)[0]
    checks.append(
        Check("largest misfit", float(np.abs(phi[:, support] @ fitted - targets).max()), 0.0)
    )
    if not checks[-1].holds:
        return Assumptions(tuple(checks), None)
    model = np.zeros((phi.shape[1], targets.shape[1]))
    model[support] = fitted * (np.abs(fitted).max(axis=1, keepdims=True) > 1e-10)
    used = np.flatnonzero(model.any(axis=1))
    theta, mu = model[:, 0], model[:, 1:]
    checks += [
        Check("features used", len(used), most),
        Check("ℓ1 norm of θ", float(np.abs(theta).sum()), 1.0),
        Check("largest ℓ1 norm of μ(x)", float(np.abs(mu).sum(axis=0).max()), 1.0),
        Check("largest ℓ1 norm of ΣV(x)μ(x), 0 ≤ V ≤ 1", _value_radius(mu[used][:, live]), 1.0),
    ]
    return Assumptions(tuple(checks), tuple(used.tolist()), theta, mu)


def _column_space(matrix: Array) -> Array:
    """An orthonormal basis, from the small Gram matrix."""
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    kept = squares > 1e-13 * squares[-1]
    basis: Array = matrix @ vectors[:, kept] / np.sqrt(squares[kept])
    return basis


def _spanning_features(phi: Array, span: Array, most: int) -> list[int]:
    """Repeatedly take the feature nearest to what is left of the span, and project it out."""
    chosen: list[int] = []
    rest, sizes = phi.copy(), (phi**2).sum(axis=0)
    while len(chosen) < most and span.size:
        left = np.einsum("ij,ij->j", rest, rest)
        independent = left > 1e-12 * sizes
        if not independent.any():
            break
        inside = ((span.T @ rest) ** 2).sum(axis=0) / np.where(independent, left, np.inf)
        chosen.append(int(inside.argmax()))
        unit = rest[:, chosen[-1]] / np.sqrt(left[chosen[-1]])
        rest -= np.outer(unit, unit @ rest)
        directions, lengths, _ = np.linalg.svd(span - np.outer(unit, unit @ span), False)
        span = directions[:, lengths > 1e-6]
    return chosen


def _value_radius(mu: Array) -> float:
    """What Claim B.1 needs to be at most 1. Exact for a small support, and otherwise from above."""
    if len(mu) > _MAX_SIGNED:
        return float(np.abs(mu).sum())
    signs = np.array(list(product((-1.0, 1.0), repeat=len(mu))))
    return float((signs @ mu).clip(min=0).sum(axis=1).max())
