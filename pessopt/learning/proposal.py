"""What a learner gives back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from pessopt.algorithms.actor_critic import Verdict
from pessopt.arrays import Array, Mask
from pessopt.clock import Clock
from pessopt.policies.base import FeaturePolicy


@dataclass(frozen=True, eq=False)
class Proposal:
    policy: FeaturePolicy | None  # None if the critic gave up
    origin: str  # "iterate", "mixture" or "counts"
    verdicts: Sequence[Verdict]
    chosen: int  # the verdict that is nearest to being the policy's
    support: Sequence[str]
    settings: dict[str, Any]
    stopped: bool = False  # by the clock, or by a critic with no point


def without_critic(
    policy: FeaturePolicy, origin: str, value: float | None, discount: float | None
) -> Proposal:
    settings = {"sparsity": 0, "trim": 0, "ridge": 0.0, "alpha": [], "l1": [], "step_sizes": []}
    verdicts = [Verdict(None, value)]
    return Proposal(policy, origin, verdicts, 0, [], {**settings, "discount": discount})


# From the episodes to learn on, a clock, and whether this is only a trial run for a fold.
Learner = Callable[[Mask, Clock, bool], Proposal]


def until(
    clock: Clock, count: int, run: Iterable[tuple[Array, Verdict]]
) -> tuple[list[Array], list[Verdict]]:
    """The first `count` iterates and their verdicts, or as many as time allows: one at least."""
    iterates, verdicts = [], []
    for v, verdict in islice(run, count):
        iterates.append(v)
        verdicts.append(verdict)
        if clock.expired:
            break
    return iterates, verdicts


def largest_first(weights: Array | None, names: Sequence[str]) -> list[str]:
    """The names of the features that have a weight at some step."""
    size = np.zeros(0) if weights is None else np.abs(weights).sum(axis=0)
    return [names[j] for j in np.argsort(-size, kind="stable") if size[j] > 0]
