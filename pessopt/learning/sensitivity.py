"""How the answer moves when ε or s is halved or doubled."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pessopt.arrays import Array
from pessopt.errors import InputError
from pessopt.learning.learners import Learner
from pessopt.learning.learning import learn_policy
from pessopt.learning.recipe import Recipe
from pessopt.learning.study import Study, study_log
from pessopt.policies.base import FeaturePolicy
from pessopt.progress import progress
from pessopt.solvers.options import Options


@dataclass(frozen=True)
class Variant:
    corruption: float
    sparsity: int
    pessimistic_value: float | None = None
    agreement: float | None = None  # how often both policies can act alike on the logged states
    suspects: int | None = None
    failure: str = ""


def on_logged_states(study: Study, policy: FeaturePolicy) -> Array:
    """(N, H, A) probabilities, averaged over a mixture's components."""
    parts, log = getattr(policy, "components", [policy]), study.log
    by_step = [
        np.mean([part.rule(h, states) for part in parts], axis=0)
        for h, states in enumerate(map(log.states, range(log.horizon)))
    ]
    return np.stack(by_step, axis=1)


def sensitivity(
    study: Study, recipe: Recipe, policy: FeaturePolicy, options: Options
) -> list[Variant]:
    """Learn again, without proofs, at each neighbouring setting. Ctrl-C keeps those done."""
    eps, s, log = recipe.corruption, study.settings.sparsity, study.log
    shares = [eps / 2, min(2 * eps, (eps + 0.5) / 2)] if eps else [0.01, 0.05]
    sizes = sorted({max(s // 2, 1), min(2 * s, log.n_features)} - {s})
    settings = [(share, s) for share in shares] + [(eps, size) for size in sizes]
    quick = Options("heuristic", None, options.time_limit, options.seed, options.oracle)
    reference, variants = on_logged_states(study, policy), []
    with progress("Varying ε and s", len(settings)) as task, suppress(KeyboardInterrupt):
        for done, (share, size) in enumerate(settings):
            task.update(done)
            varied = replace(recipe, corruption=share, sparsity=size, coupling=None)
            try:
                other = study_log(log, varied, quick.seed)
            except InputError as error:
                variants.append(Variant(share, size, failure=str(error)))
                continue
            learned = learn_policy(other, Learner.of(other, varied, quick), quick)
            if learned.stopped:
                break
            if learned.policy is None or learned.bound is None:
                variants.append(Variant(share, size, failure=learned.iterates[0].result.message))
                continue
            overlap = np.minimum(reference, on_logged_states(other, learned.policy)).sum(axis=2)
            value, suspects = other.value(learned.bound.value), int(other.screening.suspect.sum())
            variants.append(Variant(share, size, value, float(overlap[log.alive].mean()), suspects))
    return variants
