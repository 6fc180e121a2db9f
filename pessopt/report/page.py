"""The one-page HTML report of a `learn` run."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pessopt.evaluation.bound import Bound
from pessopt.learning.cautions import ranked_suspects
from pessopt.learning.learning import Learned
from pessopt.learning.sensitivity import Variant, on_logged_states
from pessopt.learning.study import Study
from pessopt.policies.base import FeaturePolicy
from pessopt.report.markup import Markup, document, drawing, shaded, table, tag

_MOST_STEPS = 30
_MOST_SUSPECTS = 100
_MOST_TERMS = 8


def render(
    study: Study, learned: Learned, variants: Sequence[Variant], warnings: Sequence[str]
) -> str:
    """The page, for a run that returned a policy."""
    assert learned.policy is not None and learned.bound is not None
    steps = range(min(study.log.horizon, _MOST_STEPS))
    cut = f"Tables show the first {_MOST_STEPS} steps." * (study.log.horizon > _MOST_STEPS)
    return document(
        "pessopt report",
        tag("h1", "Learned policy"),
        *_headline(study, learned.bound),
        *(tag("p", f"{text[0].upper()}{text[1:]}.", css="warning") for text in warnings),
        tag("p", cut),
        *_policy(study, learned.policy, learned.origin, steps),
        *_iterations(study, learned),
        *_suspects(study, steps),
        *_coverage(study, learned.policy, steps),
        *_sensitivity(study, learned.bound, variants),
    )


def _headline(study: Study, bound: Bound) -> list[Markup]:
    log, unit = study.log, study.scale.unit
    return [
        tag("p", "Pessimistic value ", tag("b", study.value(bound.value)), css="headline"),
        tag(
            "p",
            f"The estimate is {study.value(bound.estimate):.4g}. From it come off "
            f"{bound.coverage_charge * unit:.3g} for actions with too little evidence, "
            f"{bound.poison_charge * unit:.3g} for episodes that may be forged, and "
            f"{bound.sampling_margin * unit:.3g} for chance. "
            f"The log has {log.n_episodes} episodes, "
            f"horizon {log.horizon}, {log.n_actions} actions and {log.n_features} features. "
            f"Honest rewards are taken to lie in {study.scale.low:.4g} to {study.scale.high:.4g}.",
        ),
    ]


def _policy(study: Study, policy: FeaturePolicy, origin: str, steps: range) -> list[Markup]:
    log, rows = study.log, []
    parts = getattr(policy, "components", [policy])
    weights = np.mean([part.weights for part in parts], axis=0)
    for h, w in zip(steps, weights, strict=False):
        # Only a feature that differs between a state's actions can sway the choice.
        states, used = log.states(h), np.flatnonzero(w)
        by_action = [
            states.chosen(np.full(log.n_episodes, a), log.observed[:, h]).columns(used)
            for a in range(log.n_actions)
        ]
        sway = np.std(by_action, axis=0).mean(axis=0) * np.abs(w[used])
        order = used[[k for k in np.argsort(-sway) if sway[k] > 1e-9 * sway.max()]]
        terms = [tag("div", f"{w[j]:+.3g} × ", log.names[j]) for j in order[:_MOST_TERMS]]
        more = f"and {len(order) - _MOST_TERMS} weaker" * (len(order) > _MOST_TERMS)
        rows.append((h + 1, tag("div", *terms, more) if terms else "nothing"))
    about = (
        "Each step scores the actions by these terms, strongest first, and prefers a higher score. "
        "A table's numeric columns are scaled to about −1 to 1."
    )
    if origin == "behaviour":
        plain = "The policy follows the logger's usual action in each state, with no learned terms."
        return [tag("h2", "Policy"), tag("p", plain, " Coverage, below, shows what it does.")]
    return [tag("h2", "Policy"), tag("p", about), table(("step", "terms"), rows)]


def _iterations(study: Study, learned: Learned) -> list[Markup]:
    results = [iterate.result for iterate in learned.iterates]
    critic = [None if r.objective is None else study.value(r.objective) for r in results]
    safe = [study.value(bound.value) for bound in learned.bounds]
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes = figure.subplots()
    positions = np.arange(1, len(safe) + 1)
    axes.plot(positions, np.array(critic[: len(safe)]), "o-", color="#9aa3b2", label="critic")
    axes.plot(positions, safe, "o-", color="#2b6cc4", label="pessimistic value")
    if learned.origin == "iterate":
        axes.axvline(learned.chosen + 1, color="#2b6cc4", linestyle=":", label="returned")
    axes.set(xlabel="iterate", ylabel="value")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    rows = [
        (t + 1, value, bound, r.status, r.gap and r.gap * study.scale.unit, r.solver, r.seconds)
        for t, (r, value, bound) in enumerate(zip(results, critic, [*safe, None], strict=False))
    ]
    header = ("iterate", "critic", "pessimistic value", "status", "gap", "solver", "seconds")
    return [
        tag("h2", "Value by iteration"),
        tag(
            "p",
            "The critic trusts its model. The pessimistic value checks it on held-out episodes.",
        ),
        drawing(figure),
        tag("h2", "Solves"),
        table(header, rows),
    ]


def _suspects(study: Study, steps: range) -> list[Markup]:
    suspects, screening = ranked_suspects(study), study.screening
    if not suspects:
        return [tag("h2", "Suspect episodes"), tag("p", "No episode stands apart from the others.")]
    steps, present = steps[: study.everything.horizon], study.everything.present
    rows = [
        (
            study.log.episode_name(n),
            float(screening.scores[n]) if np.isfinite(screening.scores[n]) else "impossible",
            *(
                shaded(float(f"{error:.3g}"), abs(error) / study.scale.unit, warm=True)
                if known
                else None
                for error, known in zip(study.residuals[n, steps], present[n, steps], strict=True)
            ),
        )
        for n in suspects[:_MOST_SUSPECTS]
    ]
    about = (
        f"{len(suspects)} episodes were left out of learning; the worst {len(rows)} follow. "
        "A misfit above 1 stands apart. A residual is the reward less the reward expected."
    )
    header = ("episode", "misfit", *(f"step {h + 1}" for h in steps))
    return [tag("h2", "Suspect episodes"), tag("p", about), table(header, rows)]


def _coverage(study: Study, policy: FeaturePolicy, steps: range) -> list[Markup]:
    log = study.log
    rows = log.alive & ~study.screening.suspect[:, None]
    reached = np.maximum(rows.sum(axis=0), 1)[:, None]
    counts = log.action_counts(rows)
    chosen = (on_logged_states(study, policy) * rows[:, :, None]).sum(axis=0) / reached
    cells = [
        (
            action,
            *(
                shaded(f"{counts[h, a]:.0f} · {chosen[h, a]:.0%}", counts[h, a] / reached[h, 0])
                for h in steps
            ),
        )
        for a, action in enumerate(log.encoder.actions)
    ]
    about = (
        "Kept episodes that took each action · how often the policy takes it in the same states."
    )
    header = ("action", *(f"step {h + 1}" for h in steps))
    return [tag("h2", "Coverage by step and action"), tag("p", about), table(header, cells)]


def _sensitivity(study: Study, bound: Bound, variants: Sequence[Variant]) -> list[Markup]:
    used = (
        "as run",
        study.settings.sparsity,
        study.value(bound.value),
        None,
        int(study.screening.suspect.sum()),
        "",
    )
    rows = [
        (
            v.corruption,
            v.sparsity,
            v.pessimistic_value,
            v.agreement and f"{v.agreement:.0%}",
            v.suspects,
            v.failure,
        )
        for v in variants
    ]
    header = ("corruption ε", "sparsity s", "pessimistic value", "acts alike", "suspects", "")
    about = "The same run at other settings, and how often its policy acts like this one."
    return [tag("h2", "Sensitivity to ε and s"), tag("p", about), table(header, [used, *rows])]
