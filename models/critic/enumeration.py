"""Every pattern of the exact critic, listed plainly. Nothing here comes from the native search."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product
from math import comb, inf

import numpy as np

from pessopt.errors import require
from pessopt.models.box import Box
from pessopt.models.critic.bounds import SLACK
from pessopt.models.critic.exact_bounds import ROUNDING, Candidates, Cells
from pessopt.models.critic.patterns import Pattern, pattern_forms
from pessopt.models.limits import MAX_PATTERNS
from pessopt.problems.critic import CriticProblem


def all_candidates(critic: CriticProblem) -> list[Candidates]:
    """Interval arithmetic, last step first: the centres' ranges, widened by the ellipsoid."""
    (n, d), s = critic.shape, critic.sparsity
    faces = sum(comb(d, t) * 2**t for t in range(1, s + 1)) * (critic.steps[0].l1 < inf)
    count = (comb(d, s) + faces) * comb(n, critic.trim)
    require(
        count <= MAX_PATTERNS,
        f"listing every pattern would take {count:,} at each step, over the limit of "
        f"{MAX_PATTERNS:,}; drop `formulation`, or use `solver='search'`",
    )
    require(critic.ridge > 0, "with no ridge a pattern's centre may not be unique; give `ridge`")
    steps: list[Candidates] = []
    weights = Box(np.zeros(d), np.zeros(d))
    for h in reversed(range(critic.horizon)):
        step = _contenders(critic, h, _cells(weights, s))
        weights = around_centres(critic, h, step)
        steps.insert(0, replace(step, weights=weights))
    return steps


def around_centres(critic: CriticProblem, h: int, step: Candidates) -> Box:
    """No weight is further than α·√(Σ⁻¹)ⱼⱼ from its centre."""
    d, centre = critic.shape[1], step.centre
    precision = np.linalg.inv(critic.covariance(h, np.arange(d)))
    radius = critic.steps[h].alpha * np.sqrt(precision.diagonal())
    radius += SLACK * (radius + centre.reach)
    ball = Box.around(np.zeros(d), critic.steps[h].l1)
    return Box(centre.lower - radius, centre.upper + radius) & ball


def _patterns(critic: CriticProblem, h: int) -> Iterator[Pattern]:
    (n, d), s = critic.shape, critic.sparsity
    for trimmed in combinations(range(n), critic.trim):
        yield from (Pattern(support, trimmed) for support in combinations(range(d), s))
        for size in range(1, s + 1) if critic.steps[h].l1 < inf else ():
            for support, signs in product(
                combinations(range(d), size), product((1, -1), repeat=size)
            ):
                yield Pattern(support, trimmed, signs)


def _contenders(critic: CriticProblem, h: int, cells: Cells) -> Candidates:
    """All patterns but those that never apply, or always cost more than one that always does."""
    forms = {pattern: pattern_forms(critic, h, pattern) for pattern in _patterns(critic, h)}
    conditions = {pattern: cells.affine(f.conditions) for pattern, f in forms.items()}
    possible = [p for p in forms if (conditions[p].lower <= ROUNDING).all()]
    sure = [forms[p].cost for p in possible if (conditions[p].upper <= ROUNDING).all()]
    if sure:
        best = min(sure, key=lambda cost: cells.quadratic(cost)[1])
        tie = ROUNDING * cells.quadratic(best)[1]
        possible = [p for p in possible if cells.quadratic(forms[p].cost - best)[0] <= tie]
    return Candidates(
        cells.box, cells, possible, [forms[p] for p in possible], [cells] * len(possible)
    )


def _cells(box: Box, s: int) -> Cells:
    """The box's slice on each support of s features."""
    d = len(box.lower)
    supports = np.array(list(combinations(range(d), s)))
    maps, each = np.zeros((len(supports), d + 1, s + 1)), np.arange(len(supports))[:, None]
    maps[each, supports, np.arange(s)] = ((box.upper - box.lower) / 2)[supports]
    maps[each, supports, s] = ((box.upper + box.lower) / 2)[supports]
    maps[:, d, s] = 1
    return Cells(maps)
