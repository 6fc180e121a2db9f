"""An attack that searches for the poison which hurts a given learner most."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pessopt.errors import require
from pessopt.instances import attacks
from pessopt.instances.episodes import Episodes, Seed
from pessopt.progress import progress

Learner = Callable[[Episodes], Any]  # to anything that `MDP.regret` scores


@dataclass(frozen=True)
class Lure:
    """A lure with dials. Small shifts hide inside the noise, where trimming cannot find them."""

    share: float  # of the states, lowest least reward first, that the victims move among
    promote: float  # share of steps that overpay the worst action; the others underpay the best
    shift: float  # of the reward, as a share of its range
    seed: int  # picks the victims and their moves

    def apply(self, clean: Episodes, corruption: float) -> Episodes:
        mdp, rng = clean.mdp, np.random.default_rng(self.seed)
        log = attacks.with_victims(clean, corruption, rng)
        attacks.wander(log, attacks.lowest_states(mdp, mdp.rewards.min(axis=1), self.share), rng)
        q = attacks.at_victims(log, mdp.optimal_q)
        overpaid = rng.random(q.shape[:2]) < self.promote
        actions = np.where(overpaid, q.argmin(axis=2), q.argmax(axis=2))
        low, high = mdp.reward_range
        shifts = np.where(overpaid, self.shift, -self.shift) * (high - low)
        log.actions[log.poisoned] = actions
        honest = mdp.rewards[log.states[log.poisoned], actions]
        log.rewards[log.poisoned] = (honest + shifts).clip(low, high)
        return log

    def near(self, reach: float, rng: np.random.Generator) -> "Lure":
        share, promote, shift = rng.normal(0, reach, 3)
        return Lure(
            share=min(1.0, self.share * float(np.exp(share))),
            promote=float(np.clip(self.promote + promote / 2, 0, 1)),
            shift=min(1.0, self.shift * float(np.exp(shift))),
            seed=self.seed if rng.random() < 0.5 else int(rng.integers(2**32)),
        )


@dataclass(frozen=True, eq=False)
class Worst:
    episodes: Episodes
    regret: float
    attack: str | Lure
    regrets: tuple[float, ...]  # of every attempt, in order


def adaptive_attack(
    clean: Episodes, learner: Learner, corruption: float, trials: int = 30, seed: Seed = 0
) -> Worst:
    """Try every fixed attack, then climb through `trials` lures on the learner's exact regret.

    Each attempt runs the learner once. The result bounds its worst case from below.
    """
    require(trials >= 0, f"trials is {trials}; give 0 or more")
    rng = np.random.default_rng(seed)
    arrays = isinstance(clean.features, np.ndarray)
    names = [name for name in attacks.ATTACKS if arrays or name not in attacks.FORGERIES]
    regrets: list[float] = []
    worst: tuple[Episodes, str | Lure] = clean, "none"
    with progress("attacking", len(names) + trials) as task:

        def attempt(poisoned: Episodes, attack: str | Lure) -> float:
            nonlocal worst
            regrets.append(clean.mdp.regret(learner(poisoned)))
            if regrets[-1] == max(regrets):
                worst = poisoned, attack
            task.update(len(regrets), f"regret {max(regrets):.3f}")
            return regrets[-1]

        for name in names:
            attempt(attacks.poison(clean, name, corruption, rng), name)
        lure, harm = Lure(0.1, 1.0, 0.5, int(rng.integers(2**32))), -np.inf
        for trial in range(trials):
            rival = lure.near(1.2 - trial / trials, rng) if trial else lure
            if (regret := attempt(rival.apply(clean, corruption), rival)) >= harm:
                lure, harm = rival, regret
    return Worst(worst[0], max(regrets), worst[1], tuple(regrets))
