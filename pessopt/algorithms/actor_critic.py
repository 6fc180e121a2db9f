"""Algorithm 2 of "Sparse Offline Reinforcement Learning with Corruption Robustness"."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from pessopt.arrays import Array
from pessopt.problems.result import Status


@dataclass(frozen=True, eq=False)
class Verdict:
    """What a critic says of a policy."""

    weights: Array | None  # (H, d): of its pessimistic Q-functions; None if it found no point
    value: float | None
    status: Status = "feasible"
    gap: float | None = None
    coupling: str | None = None
    message: str = ""


def actor_critic(
    critic: Callable[[Array], Verdict],
    start: Array,
    step_size: Callable[[int, Array], float | Array],
) -> Iterator[tuple[Array, Verdict]]:
    """Yield v_t and the critic's verdict on it, for t = 0, 1, …, while the critic finds a point.

    v_t stands for the policy π_h(a | x) ∝ exp(φ(x, a)·v_t[h]). The actor is mirror ascent,
    v_{t+1} = v_t + η·w_t, with w_t the critic's weights and η = step_size(t, w_t).
    """
    v = start
    for t in count():
        verdict = critic(v)
        yield v, verdict
        if verdict.weights is None:
            return
        v = v + step_size(t, verdict.weights) * verdict.weights
