"""From a screened log to a policy:  candidates → select → bound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pessopt.algorithms.actor_critic import Verdict
from pessopt.clock import Clock
from pessopt.evaluation.lower_bound import Bound, lower_bound
from pessopt.evaluation.study import Study
from pessopt.evaluation.trial import Trial
from pessopt.learning.basis import Basis, RuleOn
from pessopt.learning.candidates import default_learners
from pessopt.learning.fallback import honest_logger
from pessopt.learning.folds import Folds, Tried, judge_on_folds, try_on_folds
from pessopt.learning.proposal import Learner, Proposal, without_critic
from pessopt.learning.recipe import Recipe
from pessopt.learning.selection import Witnesses, select
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.log_linear import LogLinearPolicy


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


def learn_policy(study: Study, recipe: Recipe, clock: Clock) -> Learned:
    """Whenever the clock runs out, the candidates that were judged by then are chosen from."""
    folds = Folds.of(study, recipe.options.seed)
    expand = not recipe.as_published and not clock.expired
    basis = Basis.of(study, folds.training, expand, recipe.options.seed)
    learners, final = _learners(basis, recipe, folds, clock)
    tried = try_on_folds(basis, learners, folds, clock)
    cut_short = clock.expired
    selection = select([each.witnesses for each in tried], recipe.delta, clock)
    best = tried[selection.best] if tried else None
    name = best.name if best else next(iter(learners), recipe.algorithm)
    if final is None and best is not None:
        final = best.proposals[0]
        if selection.ahead and not folds.apart and not clock.expired:
            refitted = learners[name](folds.training, Clock(clock.remaining / 1.5), False)
            final = final if refitted.stopped else refitted
    final = final or without_critic(
        basis.imitate(folds.training), "behaviour", None, study.discount
    )

    policy, origin, chosen = final.policy, final.origin, final.chosen
    trial, bound = best.trial if best else None, None
    if policy is not None:
        optional = recipe.guarded and not recipe.mixture
        if optional and not selection.ahead:
            policy, trial = _the_logger(basis, folds, recipe.options.seed, clock)
            origin, chosen = "behaviour", 0
        refit = None if folds.apart or origin == "mixture" else RuleOn(basis, policy)
        # A bound that is not asymptotic must hold for each policy that could have been chosen:
        # the candidates, and the imitation with or without preferences.
        choices = 2 + len(tried) if optional and study.finite_sample else 1
        bound = lower_bound(study, trial, recipe.delta / choices, refit)
        policy = policy.pruned()
    runs = [final, *(proposal for each in tried for proposal in each.proposals)]
    unjudged = cut_short and len(tried) < len(learners) * bool(folds.held_out)
    stopped = unjudged or any(run.stopped for run in runs)
    learned = Learned(
        policy=policy,
        origin=origin,
        learner=name,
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


def _learners(
    basis: Basis, recipe: Recipe, folds: Folds, clock: Clock
) -> tuple[Mapping[str, Learner], Proposal | None]:
    """The candidates. The paper's algorithm is alone, so its run on all episodes is first."""
    if not recipe.as_published:
        return default_learners(basis, recipe), None
    from pessopt.learning.published import PublishedLearner

    learner = PublishedLearner.of(basis, recipe, folds.training, Clock(clock.remaining / 4))
    final = learner(folds.training, Clock(clock.remaining / 2), False)
    if final.policy is None:
        return {}, final
    return {recipe.algorithm: (lambda *_: final) if folds.apart else learner}, final


def _the_logger(
    basis: Basis, folds: Folds, seed: int, clock: Clock
) -> tuple[LogLinearPolicy, Trial | None]:
    """Its imitation, which is judged like any other policy, as it may fall short."""
    imitation = honest_logger(basis, folds.training, seed)
    if clock.expired or not folds.held_out:
        return imitation(folds.training), None
    by_fold = [imitation(folds.training & ~held) for held in folds.held_out]
    return imitation(folds.training), judge_on_folds(basis, by_fold, folds)


def _summary(tried: Tried, lead: float) -> Candidate:
    trial = tried.trial
    counted = trial.judged & ~trial.study.suspect
    means = (
        float(each[counted].sum() / max(counted.sum(), 1))
        for each in (trial.estimate, trial.advantage)
    )
    return Candidate(tried.name, next(means), next(means), lead)


def _trails_logger(trial: Trial) -> list[str]:
    """A shortfall, too, counts only if it survives losing its best witnesses."""
    study = trial.study
    # A hundredth of the returns' spread is within what the value model can misjudge.
    beyond = -trial.advantage - 0.01 * study.returns[~study.suspect].std()
    if Witnesses(beyond, trial.judged, study.suspect, study.trim).lead(errors=3) <= 0:
        return []
    behind = -trial.advantage[trial.judged & ~study.suspect].mean()
    return [
        f"held-out episodes put the policy about {behind:.3g} behind the logger; keep the logger, "
        "or add columns that capture what it looks at"
    ]


def _notes(learned: Learned) -> list[str]:
    notes = [] if learned.trial is None else _trails_logger(learned.trial)
    if learned.stopped:
        last = learned.iterations[-1]
        cause = (last.value is None and last.message) or "let it run longer"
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
