"""What `learn` and `evaluate` return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pessopt.commands.base import PYTHON_ONLY, Output, listing, text_table
from pessopt.evaluation.explanation import assumptions, warnings_for
from pessopt.evaluation.lower_bound import Bound, Guarantee
from pessopt.evaluation.study import Study
from pessopt.policies.base import FeaturePolicy

if TYPE_CHECKING:
    from pessopt.learning.learning import Learned


@dataclass(frozen=True)
class Charges:
    """What stands between the estimate and the pessimistic value. None is negative.

    Attributes:
        coverage: For states and actions that the log says too little of, and for fitted models.
        poison: For the episodes that may be forged.
        sampling: For chance.
    """

    coverage: float
    poison: float
    sampling: float


@dataclass(frozen=True, eq=False)
class ValueOutput(Output):
    """A policy's value, in the log's units. For a log of costs, every value is a cost.

    Attributes:
        pessimistic_value: With chance 1 − `delta`, the policy's expected return is no worse.
        guarantee: Whether that holds at every size (finite-sample) or in large logs (asymptotic).
        assumptions: What this run's bound rests on, in words.
        value_if_forged: What the pessimistic value would be if the suspects are all forged.
        estimate: The policy's value without the suspects, with no allowance for doubt.
        charges: What separates the estimate from the pessimistic value.
        logged_value: The mean return of the episodes that are not suspects; null if episodes are
            cut off or start states are given.
        floor: The worst that one step is taken to earn.
        reward_range: The range as given, or else that of the log.
        is_cost: Whether values are costs, so that lower is better.
        discount: The factor by which each later step counts less, if any.
        delta: The chance allowed for the pessimistic value to be wrong.
        suspects: Positions of the episodes that look forged, from 0, most suspect first.
        suspect_names: The log's own labels for them.
        warnings: What was also printed to standard error.
        seconds: The time taken.
    """

    pessimistic_value: float | None
    guarantee: Guarantee | None
    assumptions: list[str]
    value_if_forged: float | None
    estimate: float | None
    charges: Charges | None
    logged_value: float | None
    floor: float
    reward_range: tuple[float, float]
    is_cost: bool
    discount: float | None
    delta: float
    suspects: list[int]
    suspect_names: list[str]
    warnings: list[str]
    seconds: float

    def summary(self) -> str:
        name, side, change = (
            ("cost", "an upper", "plus") if self.is_cost else ("value", "a lower", "less")
        )
        confidence = f"{side} bound, at {1 - self.delta:.4g} confidence ({self.guarantee})"
        rows = [(f"pessimistic {name}", self.pessimistic_value, confidence)]
        if self.charges is not None and self.estimate is not None:
            rows += [
                ("  estimate", self.estimate, ""),
                (f"  {change} coverage", self.charges.coverage, "what the log says too little of"),
                (f"  {change} poison", self.charges.poison, "episodes that may be forged"),
                (f"  {change} sampling", self.charges.sampling, "chance"),
            ]
        if self.value_if_forged != self.pessimistic_value:
            rows.append(
                ("if suspects are forged", self.value_if_forged, "the same bound, without them")
            )
        worst = "highest cost" if self.is_cost else "lowest reward"
        rows += [
            ("logged behaviour", self.logged_value, "mean over the episodes that are not suspects"),
            ("floor", self.floor, f"the {worst} that one step is taken to have"),
        ]
        table = text_table([(label, _short(value), note) for label, value, note in rows])
        suspects = f"suspects ({len(self.suspects)}): {listing(self.suspect_names, 8)}"
        return "\n".join([table, suspects, "assumes:", *(f"  {a}" for a in self.assumptions)])


@dataclass(frozen=True)
class Iteration:
    """One iterate of the actor.

    Attributes:
        value: The critic's value, which trusts its model.
        gap: How far that may be from the critic's optimum.
        status: Of the critic's solve.
        pessimistic_value: The bound, if this iterate was returned; otherwise the worst return.
    """

    value: float | None
    gap: float | None
    status: str
    pessimistic_value: float | None


@dataclass(frozen=True)
class CandidateOutput:
    """A learner that was tried on held-out episodes.

    Attributes:
        name: The learner's.
        estimate: Its policy's value.
        advantage: How much better than the logger that is.
        lead: The advantage without its best witnesses, less a standard error.
    """

    name: str
    estimate: float
    advantage: float
    lead: float


@dataclass(frozen=True, eq=False)
class LearnOutput(ValueOutput):
    """A learned policy, with its value as `evaluate` reports one.

    Attributes:
        improves: The verdict: the advantage over the logger survives the declared corruption.
        survives: The largest corruption at which the best candidate is still ahead of the logger.
        only_suspects_in_the_way: The verdict would be true if the suspects were known to be forged.
        origin: What the policy is: iterate, counts, mixture, or behaviour (the logger's imitation).
        learner: The name of the best candidate.
        candidates: Each learner that was tried.
        support: The terms that the policy uses, largest first.
        status: Of the chosen iterate's critic. Optimal says that this critic is proved.
        coupling: That critic's.
        message: Why it is not proved, if it is not.
        chosen: The position of that iterate.
        iterations: The best candidate's iterates.
        settings: The values used.
        policy: The policy itself; not in the JSON.
    """

    improves: bool
    survives: float
    only_suspects_in_the_way: bool
    origin: str
    learner: str
    candidates: list[CandidateOutput]
    support: list[str]
    status: str
    coupling: str | None
    message: str
    chosen: int
    iterations: list[Iteration]
    settings: dict[str, Any]
    policy: FeaturePolicy | None = field(metadata=PYTHON_ONLY)

    def summary(self) -> str:
        if self.policy is None:
            return f"{self.status}: {self.message}"
        what = {
            "iterate": f"{self.learner}, iterate {self.chosen + 1} of {len(self.iterations)} "
            f"({self.status})",
            "counts": "planned on the counts of recurring states",
            "mixture": f"the mixture of {len(self.iterations)} iterates",
            "behaviour": "an imitation of the logger",
        }[self.origin]
        verdict = "yes" if self.improves else "not shown"
        if self.only_suspects_in_the_way:
            verdict = "only if the suspects are forged"
        if self.survives:
            verdict += f"; the advantage survives a corruption of {self.survives:.3g}"
        lines = [f"improves on the logger: {verdict}", f"policy: {what}, in {self.seconds:.2f} s"]
        if self.support and self.origin != "behaviour":
            lines.append(f"terms ({len(self.support)}): {listing(self.support, 3)}")
        return "\n".join([*lines, super().summary()])


def _short(value: float | None) -> float | None:
    return value if value is None else float(f"{value:.4g}")


def _shown(study: Study, value: float | None) -> float | None:
    """In the user's terms, where rewards are negated costs."""
    return None if value is None else (0.0 - value if study.log.is_cost else value + 0.0)


def describe_value(study: Study, bound: Bound | None, delta: float, seconds: float) -> ValueOutput:
    order = np.argsort(-study.screening.scores, kind="stable")
    suspects = order[study.suspect[order]].tolist()
    low, high = study.reward_range
    value = if_forged = None
    if bound is not None:
        value, if_forged = bound.value, bound.value if bound.if_forged is None else bound.if_forged
    return ValueOutput(
        pessimistic_value=_shown(study, value),
        guarantee=None if bound is None else bound.guarantee,
        assumptions=[] if bound is None else assumptions(study, bound),
        value_if_forged=_shown(study, if_forged),
        estimate=_shown(study, None if bound is None else bound.estimate),
        charges=None if bound is None else Charges(bound.coverage, bound.poison, bound.sampling),
        logged_value=_shown(study, study.logged_value),
        floor=_shown(study, study.floor) or 0.0,
        reward_range=(0.0 - high, 0.0 - low) if study.log.is_cost else (low, high),
        is_cost=study.log.is_cost,
        discount=study.discount,
        delta=delta,
        suspects=suspects,
        suspect_names=[study.log.episode_name(n) for n in suspects],
        warnings=warnings_for(study, bound),
        seconds=seconds,
    )


def describe(study: Study, learned: Learned, seconds: float) -> LearnOutput:
    value = describe_value(study, learned.bound, learned.delta, seconds)
    value.warnings.extend(learned.notes)
    worst = _shown(study, study.floor * float(study.steps_from(0)))
    returned = learned.chosen if learned.origin in ("iterate", "counts") else None
    iterations = [
        Iteration(
            _shown(study, verdict.value),
            verdict.gap,
            verdict.status,
            value.pessimistic_value if position == returned else worst,
        )
        for position, verdict in enumerate(learned.iterations)
    ]
    verdict = learned.iterations[learned.chosen]
    return LearnOutput(
        **vars(value),
        improves=learned.improves,
        survives=learned.survives,
        only_suspects_in_the_way=learned.only_suspects_in_the_way,
        origin=learned.origin,
        learner=learned.learner,
        candidates=[
            CandidateOutput(c.name, _shown(study, c.estimate) or 0.0, c.advantage, c.lead)
            for c in learned.candidates
        ],
        support=list(learned.support),
        status=verdict.status,
        coupling=verdict.coupling,
        message=verdict.message,
        chosen=learned.chosen,
        iterations=iterations,
        settings=learned.settings,
        policy=learned.policy,
    )
