"""A solved critic, laid out step by step for people and for JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pessopt.commands.base import (
    PYTHON_ONLY,
    Output,
    cell,
    json_fields,
    listing,
    named_nonzeros,
    text_table,
)
from pessopt.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pessopt.arrays import Array
    from pessopt.problems.critic import Anchor, CriticPoint, CriticProblem
    from pessopt.problems.labels import Labels
    from pessopt.problems.result import Status
    from pessopt.solvers.critic import CriticSolution

_TIGHT = 1e-5  # a norm within this share of its radius is at its limit


@dataclass(frozen=True)
class Switch:
    """How one step's regression differs from the pattern that the anchored critic froze."""

    features_in: list[str]
    features_out: list[str]
    now_trimmed: list[int]
    now_kept: list[int]

    def describe(self, labels: Labels) -> str:
        changes = {
            "takes in": self.features_in,
            "drops": self.features_out,
            "trims": [labels.row(i) for i in self.now_trimmed],
            "keeps": [labels.row(i) for i in self.now_kept],
        }
        return "; ".join(f"{verb} {listing(items)}" for verb, items in changes.items() if items)


@dataclass(frozen=True, eq=False)
class Stage:
    weights: Array
    centre: Array
    trimmed: list[int]
    alpha: float
    distance: float  # from the centre, in the ellipsoid's norm
    l1: float  # this step's radius
    tight: list[str]  # among "ellipsoid", "l1" and "sparsity"
    switched: Switch | None
    names: Sequence[str] = field(metadata=PYTHON_ONLY, repr=False)

    def as_json(self) -> dict[str, Any]:
        return json_fields(self) | {
            "weights": named_nonzeros(self.weights, self.names),
            "centre": named_nonzeros(self.centre, self.names),
        }

    def describe(self, labels: Labels) -> list[str]:
        used = ((self.weights != 0) | (self.centre != 0)).nonzero()[0]
        rows = [(self.names[j], self.weights[j] or None, self.centre[j] or None) for j in used]
        lines = [
            *text_table([("feature", "weight", "centre"), *rows]).splitlines(),
            f"distance {cell(self.distance)} of α = {cell(self.alpha)}; "
            f"ℓ1 norm {cell(float(abs(self.weights).sum()))} of {cell(self.l1)}",
            f"tight: {listing(self.tight)}",
            f"trimmed: {listing([labels.row(i) for i in self.trimmed])}",
        ]
        if self.switched is not None:
            lines.append(f"unlike the anchored critic, the oracle {self.switched.describe(labels)}")
        return lines


@dataclass(frozen=True, eq=False)
class CriticOutput(Output):
    status: Status
    value: float | None
    bound: float | None
    coupling: str
    consistent: bool | None
    anchored_value: float | None  # for comparison, when the coupling is exact
    seconds: float
    solver: str
    nodes: int | None
    message: str
    sparsity: int
    corruption: float
    trim: int
    ridge: float
    alpha: list[float]
    l1: float  # the last step's radius, as `l1` gives it
    stages: list[Stage]
    names: Sequence[str] = field(metadata=PYTHON_ONLY, repr=False)
    problem: CriticProblem = field(metadata=PYTHON_ONLY, repr=False)
    point: CriticPoint | None = field(metadata=PYTHON_ONLY, repr=False)

    def summary(self) -> str:
        settings = (
            f"sparsity {self.sparsity}, corruption {cell(self.corruption)} (trims {self.trim}), "
            f"ridge {cell(self.ridge)}, l1 {cell(self.l1)}, "
            f"alpha {','.join(map(cell, self.alpha))}"
        )
        facts = [
            ("status", f"{self.status} ({self.solver}, {self.seconds:.2f} s)"),
            ("value", self.value),
            ("bound", self.bound),
            ("coupling", self.coupling + self._coupling_note()),
            ("settings", settings),
        ]
        lines = [text_table(facts + ([("note", self.message)] if self.message else []))]
        for h, stage in enumerate(self.stages):
            lines.append(f"\nstep {h + 1} of {len(self.stages)}")
            lines += [f"  {line}" for line in stage.describe(self.problem.labels)]
        return "\n".join(lines)

    def plot(self, step: int = 0) -> Figure:
        """Draw one step's ellipsoid, its sparse slices and the optimum."""
        from pessopt.report.ellipsoid import plot_ellipsoid

        if self.point is None:
            raise InputError(f"the critic is {self.status}, so there is no point to draw")
        return plot_ellipsoid(self.problem, self.point, step)

    def _coupling_note(self) -> str:
        if self.anchored_value is not None:
            switched = any(stage.switched for stage in self.stages)
            same = "" if switched else ", with the same features and trimmed episodes"
            return f" (the anchored value is {cell(self.anchored_value)}{same})"
        if self.coupling == "exact" or self.consistent is None:
            return ""
        if self.consistent:
            return " (consistent: at these weights the oracle returns these centres)"
        return " (not consistent: at these weights the oracle returns other centres)"


def inspect_critic(
    problem: CriticProblem, solution: CriticSolution, anchored_value: float | None = None
) -> CriticOutput:
    """Lay out any solution of `problem`, whoever found it."""
    result, point = solution.result, solution.result.point
    names = [problem.labels.feature(j) for j in range(problem.shape[1])]
    frozen = solution.anchored if solution.coupling == "exact" else None
    stages = [
        _stage(problem, point, h, names, frozen.anchors[h] if frozen else None)
        for h in range(problem.horizon)
        if point is not None
    ]
    return CriticOutput(
        status=result.status,
        value=result.objective,
        bound=result.bound,
        coupling=solution.coupling,
        consistent=solution.consistent,
        anchored_value=anchored_value,
        seconds=result.seconds,
        solver=result.solver,
        nodes=result.nodes,
        message=result.message,
        sparsity=problem.sparsity,
        corruption=round(problem.floor - problem.ridge, 12),
        trim=problem.trim,
        ridge=problem.ridge,
        alpha=[float(step.alpha) for step in problem.steps],
        l1=float(problem.steps[-1].l1),
        stages=stages,
        names=names,
        problem=problem,
        point=point,
    )


def _stage(
    problem: CriticProblem, point: CriticPoint, h: int, names: Sequence[str], anchor: Anchor | None
) -> Stage:
    step, weights, centre = problem.steps[h], point.weights[h], point.centres[h]
    distance = problem.distance(h, weights, centre)
    limits = {
        "ellipsoid": distance >= step.alpha * (1 - _TIGHT),
        "l1": abs(weights).sum() >= step.l1 * (1 - _TIGHT),
        "sparsity": (weights != 0).sum() == problem.sparsity < len(weights),
    }
    trimmed = [int(i) for i in point.trimmed[h]]
    return Stage(
        weights=weights,
        centre=centre,
        trimmed=trimmed,
        alpha=float(step.alpha),
        distance=distance,
        l1=float(step.l1),
        tight=[name for name, reached in limits.items() if reached],
        switched=None if anchor is None else _switch(anchor, centre, trimmed, names),
        names=names,
    )


def _switch(anchor: Anchor, centre: Array, rows: list[int], names: Sequence[str]) -> Switch | None:
    features, frozen_features = set(centre.nonzero()[0].tolist()), set(anchor.fit.support.tolist())
    trimmed, frozen_trimmed = set(rows), set(anchor.trimmed.tolist())
    if features == frozen_features and trimmed == frozen_trimmed:
        return None
    return Switch(
        features_in=[names[j] for j in sorted(features - frozen_features)],
        features_out=[names[j] for j in sorted(frozen_features - features)],
        now_trimmed=sorted(trimmed - frozen_trimmed),
        now_kept=sorted(frozen_trimmed - trimmed),
    )
