"""What `learn` returns when no candidate is ahead: the logger, as its honest episodes show it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.evaluation.anova import totals
from pessopt.evaluation.study import Study
from pessopt.learning.basis import Basis
from pessopt.learning.imitation import fit_logit
from pessopt.learning.selection import CHOICE_ERRORS, Witnesses
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.problems.screening import without_largest


def honest_logger(basis: Basis, training: Mask, seed: int) -> Callable[[Mask], LogLinearPolicy]:
    """From some of the training episodes to an imitation of the logger.

    Like the regressions, it does without the episodes that it fits worst, K with the suspects.
    """
    study = basis.study
    if study.logger_model.unfinished:  # time ran out, so its preferences cannot be tested
        return basis.imitate
    if not _has_preferences(study):
        return lambda episodes: basis.imitate(episodes).without_preferences()
    # For a finite-sample bound, the judges must have had no say in which episodes are found.
    found = training & (study.left_out if study.finite_sample else study.suspect)
    if (spare := round(study.trim * training.mean()) - int(found.sum())) <= 0:
        return basis.imitate
    rows = basis.experience.rows

    def fitted(kept: Mask) -> Basis:
        return replace(basis, logit=fit_logit(basis.features, rows.take(kept).totals(), seed))

    # A first fit must not have seen the poison, or it would vouch for it. Poison lures by paying
    # well, and as many honest episodes may be paid the same.
    usable = training & ~study.left_out
    paid = np.where(usable, study.returns, -np.inf)
    modest = usable & without_largest(paid, min(2 * spare, int(usable.sum()) // 2))
    logger = fitted(modest).imitate(modest).logger(basis.features, basis.listed)
    logs = np.log(logger.clip(1e-12))
    surprise = (logger * logs).sum(axis=1)[rows.state] - logs[rows.state, rows.action]
    odd = np.where(usable, totals(rows.episode, surprise, len(usable)), -np.inf)
    kept = usable & without_largest(odd, min(spare, int(usable.sum()) // 2))
    trimmed = fitted(kept)
    return lambda episodes: trimmed.imitate(episodes & kept)


def _has_preferences(study: Study) -> bool:
    """Poison can make a random logger seem to like bad actions, so its likes must survive too."""
    rows, logs = study.rows, np.log(study.logger.clip(1e-12))
    even = rows.states.restricted(np.full(rows.states.shape[:2], 1 / logs.shape[1]))[rows.state]
    liking: Array = logs[np.arange(len(rows)), rows.action] - (even * logs).sum(axis=1)
    by_episode = totals(rows.episode, liking, len(study.suspect))
    present = study.log.alive[:, 0]
    return Witnesses(by_episode, present, study.suspect, study.trim).lead(CHOICE_ERRORS) > 0
