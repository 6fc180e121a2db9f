"""What `learn` and `evaluate` return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pessopt.commands.base import PYTHON_ONLY, Output, cell, listing, text_table
from pessopt.evaluation.bound import Bound
from pessopt.learning.cautions import cautions, ranked_suspects
from pessopt.learning.learners import Learner
from pessopt.learning.learning import Learned
from pessopt.learning.study import Study
from pessopt.policies.base import FeaturePolicy


@dataclass(frozen=True)
class Charges:
    """What stands between the estimate and the pessimistic value, in the log's units."""

    coverage: float
    poison: float
    sampling: float


@dataclass(frozen=True, eq=False)
class ValueOutput(Output):
    pessimistic_value: float | None
    estimate: float | None
    charges: Charges | None
    logged_value: float | None  # the mean return of the episodes that are not suspects
    delta: float
    reward_range: tuple[float, float]
    suspects: list[int]  # positions of episodes, most suspect first
    suspect_names: list[str]
    warnings: list[str]
    seconds: float

    def summary(self) -> str:
        rows: list[Sequence[object]] = []
        if self.charges is not None:
            confidence = f"a lower bound on the value, at {1 - self.delta:.4g} confidence"
            rows = [
                ("pessimistic value", _short(self.pessimistic_value), confidence),
                ("  estimate", _short(self.estimate), ""),
                (
                    "  less coverage",
                    _short(self.charges.coverage),
                    "actions with too little evidence",
                ),
                ("  less poison", _short(self.charges.poison), "episodes that may be forged"),
                ("  less sampling", _short(self.charges.sampling), "chance"),
                ("logged behaviour", _short(self.logged_value), "mean return without the suspects"),
            ]
        low, high = map(_short, self.reward_range)
        lines = [
            text_table(rows),
            f"reward range: {low} to {high}",
            f"suspects ({len(self.suspects)}): {listing(self.suspect_names, 8)}",
        ]
        return "\n".join(filter(None, lines))


def _short(value: float | None) -> str:
    return cell(value if value is None else float(f"{value:.4g}"))


def value_fields(study: Study, bound: Bound | None, delta: float) -> dict[str, Any]:
    """`ValueOutput`'s fields, but for the seconds."""
    suspects, unit = ranked_suspects(study), study.scale.unit
    parts = bound and (bound.coverage_charge, bound.poison_charge, bound.sampling_margin)
    return {
        "pessimistic_value": bound and study.value(bound.value),
        "estimate": study.value(bound.estimate) if bound and bound.judged else None,
        "logged_value": study.logged_value,
        "charges": parts and Charges(*(unit * part for part in parts)),
        "delta": delta,
        "reward_range": (study.scale.low, study.scale.high),
        "suspects": suspects,
        "suspect_names": [study.log.episode_name(n) for n in suspects],
        "warnings": cautions(study, bound),
    }


@dataclass(frozen=True)
class Iteration:
    value: float | None  # the critic's, which trusts the linear model
    gap: float | None
    status: str
    pessimistic_value: float | None


@dataclass(frozen=True, eq=False)
class LearnOutput(ValueOutput):
    status: str
    coupling: str | None
    message: str
    origin: str  # "iterate", "mixture" or "behaviour"
    chosen: int
    improves: bool  # held-out episodes put the policy ahead of where the actor started
    support: list[str]
    iterations: list[Iteration]
    settings: dict[str, Any]
    policy: FeaturePolicy | None = field(metadata=PYTHON_ONLY)

    def summary(self) -> str:
        if self.policy is None:
            return f"{self.status}: {self.message}"
        what = {
            "iterate": f"iterate {self.chosen + 1} of {len(self.iterations)}",
            "mixture": f"the mixture of {len(self.iterations)} iterates",
            "behaviour": "the logged behaviour's usual actions",
        }[self.origin]
        critic = f"{self.coupling} critic" if self.coupling else "regressions"
        return "\n".join(
            [
                f"policy: {what} ({critic}: {self.status}), in {self.seconds:.2f} s",
                super().summary(),
                f"features (sparsity {self.settings['sparsity']}): {listing(self.support)}",
            ]
        )


def describe(study: Study, learner: Learner, learned: Learned, seconds: float) -> LearnOutput:
    results = [iterate.result for iterate in learned.iterates]
    safe: list[float | None] = [study.value(bound.value) for bound in learned.bounds]
    iterations = [
        Iteration(
            None if result.objective is None else study.value(result.objective),
            None if result.gap is None else result.gap * study.scale.unit,
            result.status,
            value,
        )
        for result, value in zip(results, [*safe, None], strict=False)
    ]
    chosen, settings = results[learned.chosen], learner.settings
    size = np.abs(chosen.point.weights).sum(axis=0) if chosen.point else np.zeros(0)
    fields = value_fields(study, learned.bound, learner.recipe.delta)
    if learned.stopped:
        cause = results[-1].message if results[-1].point is None else ""
        fields["warnings"].append(
            f"learning stopped early, after {len(learned.bounds)} iterates; "
            + (cause or "let it run longer")
        )
    elif learned.bound is not None and study.trails_logger(learned.bound):
        fields["warnings"].append(
            "the policy is worse than the logged behaviour, which these features cannot express; "
            "keep the logger, or add columns that capture what it looks at"
        )
    elif learned.origin == "behaviour" and not learned.supported and len(results) > 1:
        fields["warnings"].append(
            "the log does not support an improvement, so the policy stays close to the logged "
            "behaviour; more episodes, or more varied actions, would help"
        )
    return LearnOutput(
        **fields,
        seconds=seconds,
        status=chosen.status,
        coupling=learned.iterates[learned.chosen].coupling,
        message=chosen.message,
        origin=learned.origin,
        chosen=learned.chosen,
        improves=learned.supported,
        support=[study.log.names[j] for j in np.argsort(-size, kind="stable") if size[j] > 0],
        iterations=iterations,
        settings={
            "sparsity": settings.sparsity,
            "trim": settings.trim,
            "ridge": settings.ridge,
            "alpha": list(settings.alpha),
            "l1": list(settings.l1),
            "step_sizes": list(learner.step_sizes),
        },
        policy=learned.policy,
    )
