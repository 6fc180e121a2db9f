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
    from pessopt.problems.critic import Anchor, AnchoredCritic, CriticPoint, CriticProblem
    from pessopt.problems.labels import Labels
    from pessopt.problems.result import Status
    from pessopt.solvers.critic import CriticSolution
    from pessopt.solvers.critic.prices import Prices

_TIGHT = 1e-5  # a norm within this share of its radius is at its limit
_APPROXIMATION = (
    "This is an approximation, which does not bound problem (14): the exact critic had no quick "
    "proof, so the anchored one ran. `coupling='exact'` keeps going."
)
_DISCOUNTED = (
    "This is an approximation, which does not bound the exact critic: the regression's features "
    "and trimmed rows are frozen where fitted evaluation settles."
)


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
    """One step of a solved critic.

    Attributes:
        weights: The pessimistic weights. JSON gives the nonzeros by name, as for `centre`.
        centre: The step's regression, around which its ellipsoid lies.
        trimmed: Positions of the episodes that the regression left out.
        alpha: The ellipsoid's radius.
        distance: From the centre to the weights, in the ellipsoid's norm.
        l1: This step's ℓ1 radius.
        tight: Which of `ellipsoid`, `l1` and `sparsity` are at their limit.
        price: The derivative of `value` in this step's `alpha`, where it is known.
        multipliers: Of the tight constraints `ellipsoid` and `l1`, and of `tie` where the exact
            critic stops at the edge of its regression's pattern.
        switched: Where the exact critic's regression differs from the anchored critic's.
    """

    weights: Array
    centre: Array
    trimmed: list[int]
    alpha: float
    distance: float
    l1: float
    tight: list[str]
    price: float | None
    multipliers: dict[str, float]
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
        if self.price is not None:
            multipliers = [f"{name} {value:.5g}" for name, value in self.multipliers.items()]
            lines.append(f"price of α: {self.price:.5g}; multipliers: {listing(multipliers)}")
        if self.switched is not None:
            lines.append(f"unlike the anchored critic, the oracle {self.switched.describe(labels)}")
        return lines


@dataclass(frozen=True, eq=False)
class Alternative:
    """The best point on one choice of supports. `weights` has a row for each step."""

    objective: float
    weights: Array
    names: Sequence[str] = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        weights = [named_nonzeros(w, self.names) for w in self.weights]
        return {"objective": self.objective, "weights": weights}

    def describe(self) -> str:
        return " | ".join(listing([*named_nonzeros(w, self.names)]) for w in self.weights)


@dataclass(frozen=True, eq=False)
class CriticOutput(Output):
    """A solved critic.

    Attributes:
        status: `optimal` if `bound` is within 1e-6·max(1, |value|) of `value`.
        value: The policy's pessimistic value.
        bound: A proved lower bound on the value of this `coupling`.
        coupling: The problem that was solved: `exact` or `anchored`.
        approximate: No coupling was asked for, and the anchored critic stood in for the exact one.
        consistent: Whether the regressions, rerun at the weights, return these centres.
        anchored_value: The anchored optimum, when the coupling is exact.
        formulation: The Pyomo formulation, if a MIP back end solved one.
        presolved: Whether the native search had tightened that model.
        root_bound: The MIP back end's own bound after its root node.
        l1: The last step's ℓ1 radius; null in JSON if there is none.
        stages: One for each step, first step first.
        alternatives: With `best`, the best distinct choices of supports, the optimum first.
    """

    status: Status
    value: float | None
    bound: float | None
    coupling: str
    approximate: bool
    consistent: bool | None
    anchored_value: float | None
    seconds: float
    solver: str
    formulation: str | None
    presolved: bool | None
    root_bound: float | None
    nodes: int | None
    message: str
    sparsity: int
    corruption: float
    trim: int
    ridge: float
    alpha: list[float]
    l1: float
    stages: list[Stage]
    alternatives: list[Alternative]
    names: Sequence[str] = field(metadata=PYTHON_ONLY, repr=False)
    problem: CriticProblem = field(metadata=PYTHON_ONLY, repr=False)
    point: CriticPoint | None = field(metadata=PYTHON_ONLY, repr=False)

    def summary(self) -> str:
        settings = (
            f"sparsity {self.sparsity}, corruption {cell(self.corruption)} (trims {self.trim}), "
            f"ridge {cell(self.ridge)}, l1 {cell(self.l1)}, "
            f"alpha {','.join(map(cell, self.alpha))}"
        )
        model = f", {self.formulation} formulation" if self.formulation else ""
        model += " tightened by the native search" if self.presolved else ""
        facts = [
            ("status", f"{self.status} ({self.solver}{model}, {self.seconds:.2f} s)"),
            ("value", self.value),
            ("bound", self.bound),
            ("coupling", self.coupling + self._coupling_note()),
            ("settings", settings),
        ]
        lines = [text_table(facts + ([("note", self.message)] if self.message else []))]
        if self.approximate:
            lines.insert(0, _DISCOUNTED if self.problem.discounted else _APPROXIMATION)
        for h, stage in enumerate(self.stages):
            lines.append(f"\nstep {h + 1} of {len(self.stages)}")
            lines += [f"  {line}" for line in stage.describe(self.problem.labels)]
        if self.alternatives:
            rows = [(other.objective, other.describe()) for other in self.alternatives]
            lines.append("\n" + text_table([("value", "features of each step"), *rows]))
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
    problem: CriticProblem, solution: CriticSolution, priced: Sequence[Prices] | None = None
) -> CriticOutput:
    """Lay out any solution of `problem`, whoever found it."""
    result, point = solution.result, solution.result.point
    names = [problem.labels.feature(j) for j in range(problem.shape[1])]
    frozen = solution.anchored if solution.coupling == "exact" else None
    stages = [
        _stage(problem, point, h, names, frozen, priced[h] if priced else None)
        for h in range(problem.horizon)
        if point is not None
    ]
    return CriticOutput(
        status=result.status,
        value=result.objective,
        bound=result.bound,
        coupling=solution.coupling,
        consistent=solution.consistent,
        approximate=False,
        anchored_value=None,
        seconds=result.seconds,
        solver=result.solver,
        formulation=result.formulation,
        presolved=result.presolved,
        root_bound=result.root_bound,
        nodes=result.nodes,
        message=result.message,
        sparsity=problem.sparsity,
        corruption=round(problem.regulariser - problem.ridge, 12),
        trim=problem.trim,
        ridge=problem.ridge,
        alpha=[float(step.alpha) for step in problem.steps],
        l1=float(problem.steps[-1].l1),
        stages=stages,
        alternatives=[Alternative(v, other.weights, names) for v, other in result.alternatives],
        names=names,
        problem=problem,
        point=point,
    )


def _stage(
    problem: CriticProblem,
    point: CriticPoint,
    h: int,
    names: Sequence[str],
    frozen: AnchoredCritic | None,
    priced: Prices | None,
) -> Stage:
    step, weights, centre = problem.steps[h], point.weights[h], point.centres[h]
    distance = problem.distance(h, weights, centre)
    limits = {
        "ellipsoid": distance >= step.alpha * (1 - _TIGHT),
        "l1": abs(weights).sum() >= step.l1 * (1 - _TIGHT),
        "sparsity": (weights != 0).sum() == problem.sparsity < len(weights),
    }
    multipliers = {}
    if priced is not None:
        held = {"ellipsoid": priced.ellipsoid, "l1": priced.l1}
        multipliers = {name: m for name, m in held.items() if limits[name] and m is not None}
        multipliers |= {"tie": priced.tie} if priced.tie else {}
    trimmed = [int(i) for i in point.trimmed[h]]
    return Stage(
        weights=weights,
        centre=centre,
        trimmed=trimmed,
        alpha=float(step.alpha),
        distance=distance,
        l1=float(step.l1),
        tight=[name for name, reached in limits.items() if reached],
        price=None if priced is None else priced.alpha,
        multipliers=multipliers,
        switched=None if frozen is None else _switch(frozen.anchors[h], centre, trimmed, names),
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
