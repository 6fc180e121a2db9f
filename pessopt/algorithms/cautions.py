"""What a user must be told about a log before trusting a value."""

import numpy as np

from pessopt.algorithms.evaluation import Bound
from pessopt.algorithms.rewards import rare_signal
from pessopt.algorithms.study import Study


def cautions(study: Study, bound: Bound | None) -> list[str]:
    log, evaluator, scale = study.log, study.evaluator, study.scale
    found = []
    if rare := rare_signal(log, evaluator.trim):
        found.append(
            f"only {rare} of {log.n_episodes} episodes have an unusual reward, and up to "
            f"{evaluator.trim} may be poisoned, so trimming would erase the signal; if those "
            f"rewards are real, lower --corruption to {rare / log.n_episodes / 4:.2g} or less"
        )
    outside = ~scale.holds(log)
    if disasters := int((outside & evaluator.data.kept).sum()):
        found.append(
            f"{disasters} episodes have one reward far below the rest. The policy ignores them as "
            "poison, but the pessimistic value allows that they are real; give --reward-range to "
            "rule them out, or lower --corruption to learn from them"
        )
    if (steps := study.everything.horizon) < log.horizon and log.alive[:, steps:].any():
        found.append(
            f"from step {steps + 1} on there are too few episodes to tell from poison, so the "
            "log's behaviour is kept there and the lowest value is assumed"
        )
    if bound is not None and bound.coverage_charge > 0.1 * max(bound.estimate - evaluator.least, 0):
        found.append(
            f"in about {bound.unsupported:.0%} of episodes the policy takes an action that the log "
            "says too little about, which counts as the lowest value; log more of those actions"
        )
    return found


def ranked_suspects(study: Study) -> list[int]:
    """Most suspect first."""
    order = np.argsort(-study.screening.scores, kind="stable")
    return [int(n) for n in order if study.screening.suspect[n]]
