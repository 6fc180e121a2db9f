"""What a user must be told about a log before trusting a value."""

import numpy as np

from pessopt.evaluation.bound import Bound
from pessopt.learning.rewards import lone_losses, rare_signal
from pessopt.learning.study import Study


def cautions(study: Study, bound: Bound | None) -> list[str]:
    log, evaluator, scale = study.log, study.evaluator, study.scale
    found = []
    if rare := rare_signal(log, evaluator.trim):
        found.append(
            f"only {rare} of {log.n_episodes} episodes have an unusual reward, and up to "
            f"{evaluator.trim} may be poisoned, so trimming would erase the signal; if those "
            f"rewards are real, lower `corruption` to {rare / log.n_episodes / 4:.2g} or less"
        )
    lone, credible = lone_losses(log, scale)
    if study.range_estimated and lone.any():
        found.append(
            f"{lone.sum()} episodes have one reward below that of any kept episode. The policy "
            f"ignores them as poison, and the pessimistic value allows that {credible.sum()} are "
            "real; give `reward_range` to say what is possible"
        )
    if (steps := study.everything.horizon) < log.horizon and log.alive[:, steps:].any():
        found.append(
            f"from step {steps + 1} on there are too few episodes to tell from poison, so the "
            "log's behaviour is kept there and the lowest value is assumed"
        )
    if bound is None:
        return found
    if not bound.judged:
        found.append("no held-out check was made, so the pessimistic value is the least possible")
    if bound.coverage_charge > 0.1 * max(bound.estimate - evaluator.least, 0):
        found.append(
            f"in about {bound.unsupported:.0%} of episodes the policy meets a state or action "
            "that the log says too little about, which counts as the lowest value; log more such"
        )
    return found


def ranked_suspects(study: Study) -> list[int]:
    """Most suspect first."""
    order = np.argsort(-study.screening.scores, kind="stable")
    return [int(n) for n in order if study.screening.suspect[n]]
