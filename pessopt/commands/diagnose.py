"""`pessopt diagnose`: how far an MDP or a log meets the first paper's assumptions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pessopt.commands.base import Output, cell, listing, text_table
from pessopt.commands.keywords import with_help_from
from pessopt.commands.reading import ReadingKeywords
from pessopt.errors import require
from pessopt.files import FilePath

if TYPE_CHECKING:
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.diagnostics.assumptions import Check
    from pessopt.diagnostics.coverage import Bracket
    from pessopt.diagnostics.theory import JensenGap
    from pessopt.instances.mdp import MDP
    from pessopt.instances.storage import Instance
    from pessopt.logs.encoders import FeatureFunction
    from pessopt.logs.log import Log
    from pessopt.policies.base import Policy


@dataclass(frozen=True)
class StepCoverage:
    xi: float
    kappa: Bracket | None


@dataclass(frozen=True)
class DiagnoseOutput(Output):
    """In JSON, an infinite κ is null."""

    checks: Sequence[Check]
    steps: Sequence[StepCoverage]
    xi: float
    kappa: tuple[float, float] | None  # lower and upper ends; None without a sparsity
    sparsity: int | None
    support: Sequence[str] | None
    jensen: JensenGap | None
    values: dict[str, float]  # exact, so only for an MDP
    regret: float | None

    def summary(self) -> str:
        checks = [(c.name, c.value, c.limit, "holds" if c.holds else "FAILS") for c in self.checks]
        steps = [
            (h + 1, step.xi, step.kappa and _span(step.kappa.lower, step.kappa.upper))
            for h, step in enumerate(self.steps)
        ]
        parts = [text_table([("assumption", "value", "at most", ""), *checks])]
        if self.support is not None:
            parts.append(f"Exactly linear in {listing(self.support)}.")
        overall = ("all", self.xi, self.kappa and _span(*self.kappa))
        parts.append(text_table([("step", "coverage ξ", "concentrability κ"), *steps, overall]))
        if self.kappa is None:
            parts.append(f"κ needs `sparsity`{'' if self.values else ' and `policy`'}.")
        if gap := self.jensen:
            parts.append(
                f"Jensen gap at λ = 1: {cell(gap.gap)}. Proposition 4.4 claims {cell(gap.claimed)} "
                f"or more, which {'holds' if gap.holds else 'fails'} here, and holds for every "
                f"d ≥ {gap.holds_from}."
            )
        if self.values:
            regret = [] if self.regret is None else [("scaled regret", self.regret)]
            parts.append(
                text_table([*((f"{k} value", v) for k, v in self.values.items()), *regret])
            )
        return "\n\n".join(parts)


def _span(lower: float, upper: float) -> str:
    return f"{lower:.5g}" if upper <= lower * (1 + 1e-6) else f"{lower:.5g} to {upper:.5g}"


@with_help_from(ReadingKeywords)
def diagnose(
    source: FilePath | DataFrame | Log | MDP | Instance,
    *,
    sparsity: int | None = None,
    policy: FilePath | Policy | None = None,
    episode: str | None = None,
    step: str | None = None,
    action: str | None = None,
    reward: str | None = None,
    cost: str | None = None,
    propensity: str | None = None,
    horizon: int | None = None,
    start: FilePath | DataFrame | Array | None = None,
    drop: Sequence[str] = (),
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
    features: FeatureFunction | None = None,
) -> DiagnoseOutput:
    """Check the paper's assumptions and coverage, and score a policy exactly in a known MDP.

    Args:
        source: An MDP that `generate` wrote (NAME.mdp.npz), or a log. In Python, also an `MDP`,
            taken as logged uniformly, or an `Instance`.
        sparsity: The s of κ and of the sparsity check (default: as found in the MDP).
        policy: A saved policy. In an MDP it is scored, and κ stays that of the optimal policy.
            On a log, κ compares its actions with the logged ones, at the logged states.
    """
    import numpy as np

    from pessopt.instances.mdp import MDP
    from pessopt.instances.storage import Instance, is_instance_file, load_instance
    from pessopt.logs.reading import read_log

    reading = ReadingKeywords(
        episode=episode,
        step=step,
        action=action,
        reward=reward,
        cost=cost,
        propensity=propensity,
        horizon=horizon,
        start=start,
        drop=drop,
        drop_incomplete=drop_incomplete,
        categories=categories,
        features=features,
    )
    require(sparsity is None or sparsity >= 1, f"`sparsity` is {sparsity}; give 1 or more")
    if isinstance(source, MDP):
        source = Instance(source, source.uniform(), np.empty(0, np.int64))
    elif isinstance(source, str | os.PathLike) and is_instance_file(source):
        source = load_instance(source)
    if not isinstance(source, Instance):
        return _of_log(read_log(source, **reading), sparsity, policy)
    given = [name for name, value in reading.items() if hasattr(value, "shape") or value]
    require(not given, f"`{'`, `'.join(given)}` is for reading a log, and this is an MDP; drop it")
    return _of_mdp(source.mdp, source.behaviour, sparsity, policy)


def _of_mdp(mdp: MDP, behaviour: Array, sparsity: int | None, policy: Any) -> DiagnoseOutput:
    from pessopt.diagnostics.assumptions import check_assumptions
    from pessopt.diagnostics.coverage import occupied_rows
    from pessopt.instances.episodes import expanded_features
    from pessopt.policies.storage import load_policy

    values = {
        "optimal": mdp.optimal_value,
        "behaviour's": mdp.value(behaviour),
        "uniform": mdp.uniform_value,
    }
    regret = None
    if policy is not None:
        policy = load_policy(policy) if isinstance(policy, str | os.PathLike) else policy
        values["policy's"], regret = mdp.value(policy), mdp.regret(policy)
    features, names = expanded_features(mdp)
    found = check_assumptions(mdp, features, sparsity)
    if sparsity is None and found.support:
        sparsity = len(found.support)
    logged, optimal = (occupied_rows(mdp, features, p) for p in (behaviour, mdp.behaviour(1.0)))
    steps = _coverage(zip(logged, optimal, strict=True), sparsity, mdp.horizon)
    support = None if found.support is None else [names[j] for j in found.support]
    return _output(found.checks, steps, len(names), sparsity, support, values, regret)


def _of_log(log: Log, sparsity: int | None, policy: Any) -> DiagnoseOutput:
    import numpy as np

    from pessopt.diagnostics.assumptions import range_checks
    from pessopt.diagnostics.coverage import acted_rows
    from pessopt.policies.matching import rule_for

    rule = None if policy is None else rule_for(policy, log)
    extremes: list[float] = []

    def rows(h: int) -> tuple[Array, Array | None]:
        states, alive = log.states(h), log.alive[:, h]
        logged = states.chosen(log.actions[:, h], alive).dense()[alive]
        extremes.append(np.abs(logged).max(initial=0.0))
        target = None if rule is None else acted_rows(states, rule(h, states) * alive[:, None])
        return logged / np.sqrt(log.n_episodes), target

    steps = _coverage(map(rows, range(log.horizon)), sparsity, log.horizon)
    checks = range_checks(np.array(extremes), log.rewards[log.alive])
    return _output(checks, steps, log.n_features, sparsity, None, {}, None)


def _coverage(
    rows: Iterable[tuple[Array, Array | None]], sparsity: int | None, horizon: int
) -> list[StepCoverage]:
    """From each step's weighted rows: the data's, and the target policy's if there is one."""
    from pessopt.diagnostics import coverage
    from pessopt.progress import progress

    steps = []
    with progress("coverage", horizon) as task:
        for logged, target in rows:
            kappa = None
            if sparsity is not None and target is not None:
                moments = coverage.second_moment(target), coverage.second_moment(logged)
                kappa = coverage.concentrability(*moments, sparsity)
            steps.append(StepCoverage(coverage.uniform_coverage(logged), kappa))
            task.update(len(steps))
    return steps


def _output(
    checks: Sequence[Check],
    steps: Sequence[StepCoverage],
    d: int,
    sparsity: int | None,
    support: Sequence[str] | None,
    values: dict[str, float],
    regret: float | None,
) -> DiagnoseOutput:
    from pessopt.diagnostics.theory import jensen_gap

    brackets = [step.kappa for step in steps if step.kappa is not None]
    kappa = (max(b.lower for b in brackets), max(b.upper for b in brackets)) if brackets else None
    jensen = jensen_gap(d, sparsity) if sparsity is not None and d > 4 * sparsity else None
    xi = min(step.xi for step in steps)
    return DiagnoseOutput(checks, steps, xi, kappa, sparsity, support, jensen, values, regret)
