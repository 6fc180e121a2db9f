"""Which policy to return: the critic proposes, and held-out episodes can refuse."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pessopt.arrays import Array
from pessopt.policies.log_linear import LogLinearPolicy

LEANS = (1.5, 4.0)  # the first is slight enough to take without evidence
_CONVINCING = 2.33  # standard errors: one-sided 1%, as several policies are tried
_DOUBTFUL = 1.64


def leaning(behaviour: LogLinearPolicy, lean: float, steps: int) -> LogLinearPolicy:
    """Favour the logger's usual actions, on which the evidence is best, at the first `steps`."""
    return replace(behaviour, lean=np.where(np.arange(behaviour.horizon) < steps, lean, 1.0))


def _lead(values: Array, rival: Array) -> float:
    """How far ahead of `rival` the episodes put a policy, in standard errors."""
    gain = values - rival
    return float(gain.mean() * math.sqrt(len(gain)) / max(gain.std(), 1e-9))


def choose(
    held_out: Sequence[Array], behaviour: Array, critic_values: Sequence[float], fallback: int
) -> tuple[int, bool]:
    """The policy's position, and whether the log supports it over the logged behaviour.

    `held_out` has each policy's value by episode. `critic_values` covers the actor's iterates,
    which come before the other policies, and of which the first imitates the behaviour.
    """
    supported = [i for i, values in enumerate(held_out) if _lead(values, behaviour) > _CONVINCING]
    if not supported:
        return (0 if _lead(held_out[0], held_out[fallback]) > _DOUBTFUL else fallback), False
    best = max(supported, key=lambda i: held_out[i].mean())
    contenders = [
        i
        for i in range(len(critic_values))
        if _lead(held_out[best], held_out[i]) <= _DOUBTFUL and _lead(held_out[i], behaviour) > 0
    ]
    if best >= len(critic_values):
        return best, True
    return max(contenders, key=critic_values.__getitem__), True
