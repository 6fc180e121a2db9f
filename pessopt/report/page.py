"""The one-page HTML report of a `learn` run, for the person who must decide."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from pessopt.arrays import Array, Index
from pessopt.evaluation.anova import gather
from pessopt.evaluation.lower_bound import Bound
from pessopt.evaluation.states import sample
from pessopt.evaluation.study import Study
from pessopt.evaluation.trial import choices_of
from pessopt.learning.learning import Learned
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.matching import rules_for
from pessopt.problems.regression import trim_count
from pessopt.report.plain_words import Subgroup, find_subgroup, state_frame, traits_of

_DESCRIBED_ROWS = 5000
_MOST_COMPONENTS = 10  # of a mixture, evenly spaced
_MOST_ACTIONS = 8
_MOST_STATES = 12
_MOST_STATE_COLUMNS = 4
_MOST_STEPS = 12
_MOST_SUSPECTS = 100


@dataclass(frozen=True)
class ActionUse:
    label: object
    share: float  # of the logged decisions, had the policy made them
    logged: float
    subgroup: Subgroup | None


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.3g}"
    return text.replace("-", "−")


def _percent(share: float, down: bool = False) -> str:
    """A share near 0 or 1 keeps the digits that tell it from them."""
    distance = round(min(share, 1 - share), 9)
    scale = 10.0 ** (1 - np.floor(np.log10(distance or 0.1)))
    return f"{100 * np.floor(share * scale + (1e-9 if down else 0.5)) / scale:.7g}%"


def _probabilities(study: Study, policy: FeaturePolicy, at: Index) -> Array:
    rules, parts = rules_for(policy, study.log), []
    for rule in rules[:: -(-len(rules) // _MOST_COMPONENTS)]:
        parts.append(choices_of(study, rule).by_row(study, at))
    return np.asarray(np.mean(parts, axis=0))


def _action_uses(study: Study, at: Index, chosen: Array) -> list[ActionUse]:
    """The actions that the policy or the logger takes most, in the policy's order."""
    shares, labels = chosen.mean(axis=0), study.log.encoder.actions
    kept = study.rows.action[~study.suspect[study.rows.episode]]
    logged = np.bincount(kept, minlength=len(labels)) / len(kept)
    shown = np.argsort(-np.maximum(shares, logged), kind="stable")[:_MOST_ACTIONS]
    traits, values = traits_of(study, at, chosen)
    return [
        ActionUse(labels[a], shares[a], logged[a], find_subgroup(traits, values, chosen[:, a]))
        for a in shown[np.argsort(-shares[shown], kind="stable")]
    ]


def _common_states(study: Study, at: Index, chosen: Array) -> dict[str, Any] | None:
    """Where a few columns name states that recur: the commonest, with the policy's usual action."""
    _, first, number, counts = np.unique(study.rows.state[at], True, True, True)
    top = np.argsort(-counts, kind="stable")[:_MOST_STATES]
    frame = state_frame(study, at[first[top]]) if study.recur else None
    if frame is None or not 0 < frame.shape[1] <= _MOST_STATE_COLUMNS:
        return None
    means = (gather(number, len(counts)) @ chosen / counts[:, None])[top]
    labels = [study.log.encoder.actions[a] for a in means.argmax(axis=1)]
    cells = [
        [f"{cell:g}" if isinstance(cell, float) else cell for cell in row]
        for row in frame.itertuples(index=False)
    ]
    rows = zip(cells, counts[top] / len(at), labels, means.max(axis=1), strict=True)
    return {"columns": list(frame.columns), "rows": list(rows)}


def _coverage(study: Study, at: Index, chosen: Array) -> dict[str, Any]:
    """By action and span of steps: the kept rows, and the policy's share in the same states."""
    log, rows = study.log, study.rows.take(~study.suspect)
    width = -(-(int(rows.step.max()) + 1) // _MOST_STEPS)
    firsts = range(0, int(rows.step.max()) + 1, width)
    counts = gather(rows.step // width, len(firsts)) @ np.eye(log.n_actions)[rows.action]
    shares = gather(study.rows.step[at] // width, len(firsts)) @ chosen
    shares /= shares.sum(axis=1, keepdims=True).clip(min=1e-300)
    spans = [f"{h + 1}" + f"–{min(h + width, log.horizon)}" * (width > 1) for h in firsts]
    by_action = np.stack([counts.T, shares.T], axis=2).tolist()
    return {"spans": spans, "rows": list(zip(log.encoder.actions, by_action, strict=True))}


def _suspects(study: Study, order: list[int], sign: int) -> list[dict[str, Any]]:
    rows, screening = study.rows, study.screening
    expected = np.bincount(rows.episode, screening.expected, study.log.n_episodes)
    return [
        {
            "name": study.log.episode_name(n),
            "score": None if study.impossible[n] else screening.scores[n],
            "steps": study.log.alive[n].sum(),
            "total": sign * study.log.rewards[n].sum(),
            "expected": sign * expected[n],
        }
        for n in order[:_MOST_SUSPECTS]
    ]


def _by_corruption(study: Study, bound: Bound, sign: int) -> list[tuple[float, float]]:
    """The same policy's bound, had other shares of poison been declared."""
    if bound.method is None or bound.estimate is None:
        return []
    eps, n = study.corruption, study.log.n_episodes
    shares = [0.0, eps / 2, eps, min(2 * eps, (eps + 0.5) / 2)] if eps else [0.0, 0.01, 0.05]
    return [
        (
            share,
            sign * (bound.value if share == eps else min(bound.method.value(k), bound.estimate)),
        )
        for share in shares
        if (k := trim_count(share, n)) >= study.impossible.sum()
    ]


def render(output: Any, study: Study, learned: Learned) -> str:
    """The page for `learn`'s output, which must hold a policy."""
    assert learned.policy is not None and learned.bound is not None
    environment = Environment(
        loader=PackageLoader("pessopt.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, percent=_percent)
    at = sample(~study.suspect[study.rows.episode], _DESCRIBED_ROWS)
    chosen, sign = _probabilities(study, learned.policy, at), -1 if output.is_cost else 1
    return environment.get_template("learned.html").render(
        result=output,
        log=study.log,
        study=study,
        actions=_action_uses(study, at, chosen),
        common_states=_common_states(study, at, chosen),
        coverage=_coverage(study, at, chosen),
        suspects=_suspects(study, output.suspects, sign),
        by_corruption=_by_corruption(study, learned.bound, sign),
    )
