"""The learners that `sweep` knows by name, and one run of one of them."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from pessopt.commands.generate import generate
from pessopt.commands.keywords import read_signature
from pessopt.commands.learn import learn
from pessopt.commands.learned import LearnOutput
from pessopt.commands.reading import ReadingKeywords
from pessopt.errors import InputError, require, require_choice
from pessopt.experiments import baselines
from pessopt.experiments.engine import Record, Settings
from pessopt.instances.adaptive import adaptive_attack
from pessopt.instances.episodes import Episodes, sample
from pessopt.instances.mdp import MDP
from pessopt.logs.log import Log
from pessopt.logs.reading import read_log
from pessopt.progress import logger

_VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"preset": "paper", "mixture": True},
    "unscreened": {"screen": False},
    "srle1": {"oracle": "srle1"},
    "srle3": {"oracle": "srle3"},
    "lsvi": {"algorithm": "lsvi"},
    "lsvi-sparse": {"algorithm": "lsvi", "bonus": "sparse"},
    "lsvi-tight": {"algorithm": "lsvi", "bonus": "tight"},
    "non-robust": {"corruption": 0.0},
}
_BASELINES: dict[str, Callable[..., Any]] = {
    "cloning": baselines.cloning,
    "dense-lsvi": baselines.dense_lsvi,
    "lasso-fqi": baselines.lasso_fqi,
}
LEARNERS = (*_VARIANTS, *_BASELINES)
# A run's own settings, and the keywords of `learn` that are about files.
_NOT_SETTINGS = {"log", "seed", "threads", "out", "report", *ReadingKeywords.__annotations__}
_KEYWORDS = {k.name: k.hint for k in read_signature(learn)[1] if k.name not in _NOT_SETTINGS}


def _takes_words(hint: Any) -> bool:
    return hint is str or isinstance(hint, str) or any(map(_takes_words, get_args(hint)))


@dataclass(frozen=True)
class Named:
    """A learner written as NAME, or NAME:KEY=VALUE:KEY=VALUE with keywords of `learn`."""

    name: str
    settings: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Named":
        name, *pairs = text.split(":")
        require_choice("`learner`", name, LEARNERS)
        known = list(_KEYWORDS) if name in _VARIANTS else ["bonus"] * (name == "dense-lsvi")
        require(known or not pairs, f"`learner={name!r}` has no settings; give its name alone")
        settings: dict[str, Any] = {}
        for pair in pairs:
            key, _, value = pair.partition("=")
            key = key.replace("-", "_")
            require_choice(f"`learner={name!r}`: the setting", key, known)
            settings[key] = value
            if name in _BASELINES or not _takes_words(_KEYWORDS[key]):
                with suppress(ValueError):
                    settings[key] = json.loads(value.lower())
                require(
                    isinstance(settings[key], int | float),
                    f"`learner={name!r}`: {key} is {value!r}; give a number, true or false",
                )
        return cls(name, settings)

    def run(self, source: Any, mdp: MDP, corruption: float, seed: int) -> Any:
        log = source if isinstance(source, Log) else read_log(source, horizon=mdp.horizon)
        if self.name in _BASELINES:
            return _BASELINES[self.name](log, mdp.reward_range, **self.settings)
        keywords = {"corruption": corruption, **_VARIANTS[self.name], **self.settings}
        return learn(log, seed=seed, threads=1, **keywords)


@contextmanager
def _quiet() -> Iterator[None]:
    """A run's warnings go into its row, and not onto the screen."""
    thread = threading.get_ident()

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(from_elsewhere)
    try:
        yield
    finally:
        logger.removeFilter(from_elsewhere)


def _scores(answer: Any, mdp: MDP) -> Record:
    policy = getattr(answer, "policy", answer)
    if policy is None:
        raise InputError(getattr(answer, "message", "the learner returned None; return a policy"))
    # A mixture is scored by its parts; anything else is tabulated once.
    policy = policy if hasattr(policy, "components") else mdp.tabulate(policy)
    row: Record = {"regret": mdp.regret(policy), "value": mdp.value(policy)}
    if isinstance(answer, baselines.Baseline):
        row["critic_value"] = answer.value
    if isinstance(answer, LearnOutput):
        row["pessimistic_value"] = answer.pessimistic_value
        row["critic_value"] = answer.iterations[answer.chosen].value
        row["origin"] = answer.origin
        row["suspects"] = len(answer.suspects)
        row["warnings"] = " | ".join(answer.warnings)
    return row


def _worst_attempt(
    case: Settings, mdp: MDP, attempt: Callable[[Any], tuple[Any, Record]]
) -> Record:
    """The row of the poisoned log on which the learner did worst."""
    behaviour = case["expertise"] or 0.0
    if case["instance"] == "icu-sepsis" and case["expertise"] is None:
        from pessopt.instances.public import icu_sepsis

        behaviour = icu_sepsis(mdp.horizon)[1]
    rows: list[Record] = []

    def learner(episodes: Episodes) -> Any:
        arrays = isinstance(mdp.features, np.ndarray)
        answer, row = attempt(episodes.log() if arrays else episodes.table())
        rows.append(row)
        return getattr(answer, "policy", answer)

    rng = np.random.default_rng([case["seed"], 1])
    clean = sample(mdp, case["episodes"], behaviour, rng)
    found = adaptive_attack(clean, learner, case["corruption"], case["trials"], rng)
    worst = max(reversed(rows), key=lambda row: row["regret"])  # the search keeps the last of ties
    return worst | {"seconds": sum(row["seconds"] for row in rows), "found": str(found.attack)}


def measure(learners: Mapping[str, Named | Callable[..., Any]], case: Settings) -> Record:
    """Learn from the log that `generate` gives for this case, and score the policy exactly."""
    learner, adaptive = learners[case["learner"]], case["attack"] == "adaptive"
    keywords = {key: value for key, value in case.items() if key not in ("learner", "trials")}
    if adaptive:
        keywords["attack"] = "none"
    made = generate(**keywords)

    def attempt(log: Any) -> tuple[Any, Record]:
        started = time.thread_time()
        if isinstance(learner, Named):
            answer = learner.run(log, made.mdp, case["corruption"], case["seed"])
        else:
            answer = learner(log, corruption=case["corruption"], seed=case["seed"])
        seconds = time.thread_time() - started
        return answer, _scores(answer, made.mdp) | {"seconds": seconds}

    with _quiet():
        row = _worst_attempt(case, made.mdp, attempt) if adaptive else attempt(made.log)[1]
    return row | {"behaviour_value": made.behaviour_value, "optimal_value": made.optimal_value}
