"""What a bound rests on, and what its user must be told, in words."""

import math

import numpy as np

from pessopt.evaluation.lower_bound import Bound
from pessopt.evaluation.methods import MarginalWeights
from pessopt.evaluation.reward_range import logged_range
from pessopt.evaluation.states import sample
from pessopt.evaluation.study import Study
from pessopt.evaluation.support import strange_starts
from pessopt.evaluation.trial import Trial

_NOTABLE = 0.05  # of the decisions, or of the start states


def _extreme(study: Study) -> tuple[str, str]:
    """What the rewards are called, and the worst of them."""
    if study.log.is_cost:
        return "cost", f"above {0.0 - study.floor:.4g}"
    return "reward", f"below {study.floor:.4g}"


def assumptions(study: Study, bound: Bound) -> list[str]:
    (name, beyond), n = _extreme(study), study.log.n_episodes
    source = "as given" if study.range_given else "since the log shows none; no range was given"
    found = [f"No honest step has a {name} {beyond}, {source}."]
    if (method := bound.method) is None:
        return found
    forged = f"at most {study.trim} of the {n} are forged" if study.trim else "none is forged"
    found.append(f"The episodes are independent draws from one process, and {forged}.")
    if study.propensities is not None:
        found.append("The logged propensities are the logger's true probabilities.")
    else:
        found.append(
            "The log holds all that the logger looked at, and the model of the logger "
            f"({study.logger_model.model}) is right, within its own uncertainty."
        )
    if isinstance(method, MarginalWeights):
        found += _of_marginal_weights(study, method.trial)
    if bound.refitted:
        found.append(
            "The policy is as good as those that the same learner found on two thirds of the log."
        )
    elif not method.asked.all():
        found.append("Whoever forged episodes did not know which would be held out to judge.")
    else:
        found.append("The policy was not fitted to this log.")
    return found


def _of_marginal_weights(study: Study, trial: Trial) -> list[str]:
    pooled = study.log.horizon > 1 and all(choices.pooled for choices, _ in trial.parts)
    found = [
        "What follows a step depends only on its logged state and action"
        + (", and not on the step's number, for which a test found no need." if pooled else ".")
    ]
    if not study.recur:
        found.append(
            "Grouping like states into cells biases the value by no more than the spread that it "
            "adds to a return."
        )
    if study.impossible.any():
        found.append(
            "The episodes outside the range did not replace just those that spoke most against "
            "the policy."
        )
    if (study.rows.cut_off & (study.rows.step < study.log.horizon - 1)).any():
        found.append("Episodes were cut off for reasons unrelated to their future.")
    return found


def _unusual_episodes(study: Study) -> int:
    """How many possible episodes earn other than the usual return."""
    returns = study.returns[~study.impossible]
    return int(np.count_nonzero(returns != np.median(returns)))


def _untried_share(study: Study, trial: Trial) -> float:
    """Of the policy's logged decisions: those that the logger makes too seldom to weigh."""
    at = sample(~study.suspect[study.rows.episode])
    most = math.sqrt(len(study.rows)) * study.logger[at]
    tried = [np.minimum(choices.by_row(study, at), most).sum(axis=1) for choices, _ in trial.parts]
    return 1 - float(np.mean(tried))


def warnings_for(study: Study, bound: Bound | None) -> list[str]:
    (name, _), n, found = _extreme(study), study.log.n_episodes, []
    hidden = study.trim - int(study.impossible.sum())
    if 0 < (rare := _unusual_episodes(study)) <= hidden:
        found.append(
            f"only {rare} of {n} episodes have an unusual {name}, and up to {hidden} may be "
            f"poisoned, so trimming would erase the signal; if those {name}s are real, lower "
            f"`corruption` to {(study.trim - hidden + rare / 4) / n:.2g} or less"
        )
    if bound is None:
        return found
    sign = -1 if study.log.is_cost else 1
    deepened = study.floor < min(logged_range(study.log, ~study.suspect)[0], 0.0)
    if deepened and not study.range_given and bound.if_forged is not None:
        found.append(
            f"a suspect episode has a {name} of {sign * study.floor:.4g}, which the pessimistic "
            "value takes for possible; if the suspects are forged it is "
            f"{sign * bound.if_forged:.4g}, so give `reward_range` to say what is possible"
        )
    if bound.method is None:
        found.append("no held-out check was made, so the pessimistic value is the worst possible")
    elif study.logger_model.unfinished and study.propensities is None:
        found.append(
            "time ran out before the logger was modelled, which lowers the pessimistic value; "
            "raise `time_limit`"
        )
    elif (untried := _untried_share(study, bound.method.trial)) > _NOTABLE:
        found.append(
            f"in about {untried:.0%} of the logged decisions the policy takes an action that the "
            "logger seldom or never takes there, which counts as the worst outcome; log more such"
        )
    if study.start is not None:
        strange = float(strange_starts(study, ~study.left_out)[study.start].mean())
        if strange > _NOTABLE:
            found.append(
                f"{strange:.0%} of the `start` states are unlike the log's, and count as the worst "
                "outcome; log episodes that start there"
            )
    return found
