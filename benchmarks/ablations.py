"""The default learner with one stage taken out. The evidence and the tests both use these."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import sparse

from pessopt.evaluation import study
from pessopt.learning import advantage, basis, candidates, counts, critics, learning, selection
from pessopt.policies.dictionary import Dictionary

Ablation = Callable[[], AbstractContextManager[Any]]


def _after(owner: Any, name: str, change: Callable[..., Any]) -> Ablation:
    """Replace a function by `change` of its result."""
    whole = getattr(owner, name)
    return lambda: patch.object(owner, name, lambda *a, **k: change(whole(*a, **k)))


def _without_candidate(name: str) -> Ablation:
    return _after(learning, "default_learners", lambda all: {k: all[k] for k in all if k != name})


def _unscreened(whole: study.Study) -> study.Study:
    nobody = np.zeros_like(whole.suspect)
    return replace(
        whole, screening=replace(whole.screening, scores=nobody * 0.0), impossible=nobody
    )


def _selecting(**changes: Any) -> Ablation:
    def select(witnesses: list[selection.Witnesses], *rest: Any) -> selection.Selection:
        return selection.select([replace(each, **changes) for each in witnesses], *rest)

    return lambda: patch.object(learning, "select", select)


def _columns(values: Any, *_: Any) -> Dictionary:
    return Dictionary.linear(np.arange(values.shape[1]))


def _constant(regression: advantage.Advantage, *_: Any) -> Any:
    return sparse.csr_array(np.ones((len(regression.states), 1)))


def _centre(regression: advantage.Advantage, fit: Any, *_: Any) -> Any:
    return np.bincount(fit.support, fit.weights, regression.features.shape[2]).astype(float)


def _critics(critic: type[critics.Critic]) -> Ablation:
    return lambda: patch.multiple(candidates, PooledCritic=critic, DiscountedCritic=critic)


ABLATIONS: dict[str, Ablation] = {
    "nothing": nullcontext,
    "screening": _after(study, "study_log", _unscreened),
    "screening the actions": _after(study, "oddness", np.zeros_like),
    "the dictionary": lambda: patch.object(basis, "build_dictionary", _columns),
    "the baseline": lambda: patch.object(advantage.Advantage, "_baseline_terms", _constant),
    "pooling the steps": _critics(critics.PerStepCritic),
    "the per-step critic": _without_candidate("per-step critic"),
    "the dense advantage": _without_candidate("dense advantage"),
    "linear values": _without_candidate("linear values"),
    "planning on counts": _without_candidate("planning on counts"),
    "the planner's trust in the logger": _after(counts, "_dislike", np.zeros_like),
    "pessimism": lambda: patch.object(advantage.Advantage, "pessimistic", _centre),
    "clipping the values": lambda: patch.object(critics.Critic, "clipped", lambda _, v, __: v),
    "sharpening": lambda: patch.object(critics, "_SHARPENING", 1.0),
    "keeping to logged actions": lambda: patch.multiple(
        candidates, _TRIED=0, rarest_share=lambda *_: 0.0
    ),
    "dropping the witnesses": _selecting(trim=0),
    "refitting without them": _selecting(refitted=None),
    "trimming the imitation": lambda: patch.object(
        learning, "honest_logger", lambda basis, *_: basis.imitate
    ),
}
