"""The ways to write a model, and the one table of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pyomo.environ as pyo

from pessopt.errors import require, require_choice
from pessopt.models import links
from pessopt.models.box import Box
from pessopt.models.critic import bounds as critic_bounds
from pessopt.models.critic.cones import hull_ellipsoid, perspective_ellipsoid
from pessopt.models.critic.splitting import split_ellipsoid
from pessopt.models.regression import bounds as regression_bounds
from pessopt.models.regression.cones import conic_trimming, perspective_ridge, support_hull
from pessopt.models.regression.data import Data
from pessopt.models.regression.splitting import split_cost
from pessopt.problems.critic import AnchoredCritic, CriticProblem
from pessopt.problems.regression import Fit, RegressionProblem

Kind = Literal["regress", "anchored", "exact"]

_TITLES: dict[Kind, str] = {
    "regress": "a regression",
    "anchored": "the anchored critic",
    "exact": "the exact critic",
}


@dataclass(frozen=True)
class BoundRule:
    """Derives the bounds on a model's variables, from which every big-M is read."""

    regression: Callable[[RegressionProblem, Fit], regression_bounds.Bounds]
    critic: Callable[[AnchoredCritic, Sequence[Box]], list[critic_bounds.Bounds]]


NO_BOUNDS = BoundRule(regression_bounds.no_bounds, critic_bounds.no_bounds)
TEXTBOOK = BoundRule(regression_bounds.textbook_bounds, critic_bounds.textbook_bounds)
TIGHT = BoundRule(regression_bounds.tight_bounds, critic_bounds.tight_bounds)


@dataclass(frozen=True)
class Formulation:
    """One way to write the models. Pass your own as `formulation`.

    A formulation may change the continuous relaxation, but must keep the optimum.

    Attributes:
        name: What results call it.
        link: Adds to a sparse vector the constraints that hold `x[j]` at 0 unless `on[j]` is 1.
        bounds: How the variables' bounds are derived: `NO_BOUNDS`, `TEXTBOOK` or `TIGHT`.
        regression: Rewrites the finished model of a regression, given the data that it holds.
        critic: Rewrites a finished step of a critic, given the problem and the step's number.
        problems: The problems that it applies to, among regress, anchored and exact.
        presolve: Whether the native search first screens the model and supplies a start.
        all_patterns: Whether the exact critic lists every pattern, without the native search.
        screen_rows: Whether a regression settles the rows whose fate its bounds decide, as a
            presolved one always does.
    """

    name: str
    link: links.Link = links.big_m
    bounds: BoundRule = TIGHT
    regression: Callable[[pyo.ConcreteModel, Data], None] | None = None
    critic: Callable[[pyo.Block, CriticProblem, int], None] | None = None
    problems: tuple[Kind, ...] = ("regress", "anchored", "exact")
    presolve: bool = False
    all_patterns: bool = False
    screen_rows: bool = False

    def __post_init__(self) -> None:
        for kind in self.problems:
            require_choice("`problems`", kind, _TITLES)

    def __str__(self) -> str:
        return self.name


def _split(name: str, pairs: bool) -> Formulation:
    hooks = partial(split_cost, pairs=pairs), partial(split_ellipsoid, pairs=pairs)
    return Formulation(name, links.big_m_where_safe, TIGHT, *hooks, screen_rows=True)


DEFAULT = Formulation("presolved", links.big_m_where_safe, presolve=True)
FORMULATIONS = {
    formulation.name: formulation
    for formulation in (
        DEFAULT,
        Formulation("big-m", bounds=TEXTBOOK),
        Formulation("tight"),
        Formulation("sos1", links.sos1, NO_BOUNDS),
        Formulation("indicator", links.indicator, NO_BOUNDS),
        Formulation("perspective", regression=perspective_ridge, critic=perspective_ellipsoid),
        Formulation("hull", regression=support_hull, critic=hull_ellipsoid),
        Formulation("conic", regression=conic_trimming, problems=("regress",)),
        _split("sdp", pairs=False),
        _split("rank-one", pairs=True),
        Formulation("enumerated", problems=("exact",), all_patterns=True),
    )
}


def names_for(kind: Kind) -> tuple[str, ...]:
    return tuple(name for name, f in FORMULATIONS.items() if kind in f.problems)


def formulation_for(choice: str | Formulation | None, kind: Kind) -> Formulation:
    """The formulation that a user's `formulation` stands for, if it applies to this problem."""
    if choice is None:
        return DEFAULT
    if not isinstance(choice, Formulation):
        require_choice("`formulation`", choice, FORMULATIONS)
        choice = FORMULATIONS[choice]
    require(
        kind in choice.problems,
        f"`formulation={choice.name!r}` is for {' or '.join(_TITLES[k] for k in choice.problems)}; "
        f"for {_TITLES[kind]} choose from {', '.join(names_for(kind))}",
    )
    return choice
