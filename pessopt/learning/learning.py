"""From a screened log to a policy:  candidates → select → bound."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pessopt.algorithms.actor_critic import Verdict
from pessopt.arrays import Mask
from pessopt.clock import Clock
from pessopt.evaluation.lower_bound import Bound, lower_bound
from pessopt.evaluation.study import Study
from pessopt.evaluation.trial import Trial, judge
from pessopt.learning.basis import Basis, RuleOn
from pessopt.learning.candidates import default_learners
from pessopt.learning.proposal import Learner, Proposal
from pessopt.learning.recipe import Recipe
from pessopt.learning.selection import Selection, Witnesses, select
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.log_linear import LogLinearPolicy, MixturePolicy
from pessopt.progress import progress
from pessopt.solvers.regression.forward import feature_price

_COMPONENTS_JUDGED = 10  # of a long mixture, evenly spaced: neighbouring iterates hardly differ


@dataclass(frozen=True)
class Candidate:
    name: str
    estimate: float  # of its value, on held-out episodes
    advantage: float  # over the logger, without the suspects
    lead: float  # the same without the best witnesses, less a standard error: the largest is chosen


@dataclass(frozen=True, eq=False)
class Learned:
    policy: FeaturePolicy | None  # None if the first critic found no point
    origin: str  # "iterate", "counts", "mixture" or "behaviour"
    learner: str  # the name of the best candidate, even if the logger was kept
    improves: bool
    survives: float
    only_suspects_in_the_way: bool
    delta: float
    trial: Trial | None  # of the policy that is returned
    bound: Bound | None
    candidates: Sequence[Candidate]
    iterations: Sequence[Verdict]  # of the best candidate
    chosen: int  # among `iterations`
    support: Sequence[str]
    settings: dict[str, Any]
    notes: Sequence[str]  # warnings
    stopped: bool  # by the time limit, Ctrl-C or a critic with no point


@dataclass(frozen=True, eq=False)
class _Tried:
    name: str
    proposals: Sequence[Proposal]  # one for each fold
    trial: Trial


def learn_policy(study: Study, recipe: Recipe, clock: Clock) -> Learned:
    """Whenever the clock runs out, the candidates that were judged by then are chosen from."""
    # A finite-sample bound needs a policy that owes nothing to the episodes that judge it.
    split = study.finite_sample and bool(study.folds)
    training = ~study.folds[0] if split else np.ones(study.log.n_episodes, bool)
    basis = Basis.of(
        study, training & ~study.left_out, not recipe.as_published, recipe.options.seed
    )
    final: Proposal | None = None
    if recipe.as_published:
        from pessopt.learning.published import PublishedLearner

        published = PublishedLearner.of(basis, recipe, training, _share(clock, 4))
        final = published(training, _share(clock, 2), False)
        learners: Mapping[str, Learner] = {recipe.algorithm: published}
        if split:
            learners = {recipe.algorithm: lambda *_, only=final: only}  # type: ignore[misc]
        learners = learners if final.policy else {}
    else:
        learners, training = default_learners(basis, recipe), training & ~study.left_out

    tried = _try_on_folds(basis, learners, training, clock)
    witnesses = [
        Witnesses(t.trial.advantage, t.trial.judged, study.suspect, study.trim) for t in tried
    ]
    selection = (
        select(witnesses, recipe.delta) if tried else Selection(0, False, False, False, 0.0, [])
    )
    best = tried[selection.best] if tried else None
    if final is None and best is not None:
        final = best.proposals[0]
        if not split and selection.ahead and not clock.expired:
            refitted = learners[best.name](training, _share(clock, 1.5), False)
            final = final if refitted.stopped else refitted
    final = final or next(iter(learners.values()))(training, Clock(0), False)

    policy, trial, origin, chosen = final.policy, best and best.trial, final.origin, final.chosen
    if policy is not None and recipe.guarded and not recipe.mixture and not selection.ahead:
        policy, trial = _the_logger(basis, training & ~study.left_out, clock)
        origin, chosen = "behaviour", 0
    bound = None
    if policy is not None:
        choices = len(tried) + 1 if recipe.guarded and not recipe.mixture else 1
        refit = None if split or origin == "mixture" else RuleOn(basis, policy)
        bound = lower_bound(study, trial, recipe.delta / choices, refit)
        policy = policy.pruned()
    runs = [final, *(proposal for each in tried for proposal in each.proposals)]
    stopped = any(run.stopped for run in runs) or (bool(study.folds) and len(tried) < len(learners))
    learned = Learned(
        policy=policy,
        origin=origin,
        learner=best.name if best else next(iter(learners), recipe.algorithm),
        improves=selection.improves,
        survives=selection.survives,
        only_suspects_in_the_way=selection.only_suspects_in_the_way,
        delta=recipe.delta,
        trial=trial,
        bound=bound,
        candidates=list(map(_summary, tried, selection.leads)),
        iterations=final.verdicts,
        chosen=chosen,
        support=final.support,
        settings=final.settings,
        notes=(),
        stopped=stopped,
    )
    return replace(learned, notes=_notes(learned))


def _share(clock: Clock, parts: float) -> Clock:
    return Clock(clock.remaining / parts)


def _try_on_folds(
    basis: Basis, learners: Mapping[str, Learner], training: Mask, clock: Clock
) -> list[_Tried]:
    """Run each learner without each fold, which then judges its policy."""
    study, tried = basis.study, []
    folds = study.folds
    runs = len(learners) * len(folds)
    with progress("Learning", runs) as task:
        for i, (name, learner) in enumerate(learners.items() if folds else ()):
            proposals = []
            for done, held in enumerate(folds, i * len(folds)):
                if clock.expired:
                    return tried
                task.update(done, name)
                # The last run on all episodes, and the judging, take about as long as three more.
                proposals.append(learner(training & ~held, _share(clock, runs - done + 3), True))
            parts = [
                (RuleOn(basis, component), held)
                for proposal, held in zip(proposals, folds, strict=True)
                for component in _components(proposal.policy)
            ]
            if all(proposal.policy for proposal in proposals):
                tried.append(_Tried(name, proposals, trial := judge(study, parts)))
                trial.advantage  # noqa: B018 (so that the clock sees its cost)
    return tried


def _components(policy: FeaturePolicy | None) -> Sequence[FeaturePolicy]:
    if isinstance(policy, MixturePolicy) and policy.horizon > 1:
        groups = np.array_split(range(len(policy.components)), _COMPONENTS_JUDGED)
        return [policy.components[group[len(group) // 2]] for group in groups if len(group)]
    return [policy] if policy else []


def _the_logger(basis: Basis, training: Mask, clock: Clock) -> tuple[LogLinearPolicy, Trial | None]:
    """Its imitation, which is judged like any other policy, as it may fall short."""
    study = basis.study
    policy = basis.imitate(study.rows.take(training))
    even = not _has_preferences(basis, policy, training)

    def imitation(episodes: Mask) -> LogLinearPolicy:
        fitted = basis.imitate(study.rows.take(episodes))
        return fitted.without_preferences() if even else fitted

    if clock.expired or not study.folds:
        return imitation(training), None
    parts = [(RuleOn(basis, imitation(training & ~held)), held) for held in study.folds]
    return imitation(training), judge(study, parts)


def _has_preferences(basis: Basis, logger: LogLinearPolicy, training: Mask) -> bool:
    """Poison can make a random logger seem to like bad actions, so its likes must survive too."""
    study, rows = basis.study, basis.study.rows
    logs = np.log(logger.logger(basis.features, basis.listed).clip(1e-12))
    even = basis.features.restricted(np.full(logs.shape, 1 / logs.shape[1]))
    liking = logs[rows.state, rows.action] - (even * logs).sum(axis=1)[rows.state]
    by_episode = np.bincount(rows.episode, liking, len(training))
    errors = math.sqrt(feature_price(len(basis.logit)))  # these episodes also chose the terms
    return Witnesses(by_episode, training, study.suspect, study.trim).lead(errors) > 0


def _summary(tried: _Tried, lead: float) -> Candidate:
    trial = tried.trial
    counted = trial.judged & ~trial.study.suspect
    means = (
        float(each[counted].sum() / max(counted.sum(), 1))
        for each in (trial.estimate, trial.advantage)
    )
    return Candidate(tried.name, next(means), next(means), lead)


def _notes(learned: Learned) -> list[str]:
    notes = []
    if learned.stopped:
        last = learned.iterations[-1]
        cause = last.message if last.value is None else "let it run longer"
        notes.append(f"learning stopped early; {cause}")
    elif learned.origin == "behaviour":
        less = f"; the best candidate survives a `corruption` of {learned.survives:.2g}"
        notes.append(
            "the log does not support an improvement, so the policy imitates the logger"
            + (less if learned.survives else "; more episodes, or more varied actions, would help")
        )
    policies = getattr(learned.policy, "components", [learned.policy])
    if isinstance(policies[0], LogLinearPolicy) and policies[0].table is not None:
        notes.append(
            f"the policy lists {len(policies[0].table.states)} states that recur in the log, "
            "so saving it saves their labels and values"
        )
    return notes
