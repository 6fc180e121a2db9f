"""The forward search: best first over chains of slices and patterns, from the first step on."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.problems.critic import CriticPoint
from pessopt.solvers.critic.exact.atlas import Stage
from pessopt.solvers.critic.exact.check import ExactCritic, point_of
from pessopt.solvers.critic.exact.regions import Slice
from pessopt.solvers.critic.exact.relaxation import Chain
from pessopt.solvers.critic.exact.spatial import Settled, first_link, joined, next_link, settle

_GAP = 0.05  # the share of the problem's tolerance that the search leaves open
_BOXES = 64  # spent on a chain before it is put back, to be tried with four times as many
_MOST_BOXES = 16_384  # after which a whole chain's gap stays open
_MOST_BOXES_UNFINISHED = 256  # after which any other is extended


@dataclass(frozen=True, eq=False)
class _Path:
    slices: tuple[Slice, ...]
    regions: tuple[int, ...]
    chain: Chain


@dataclass(frozen=True, eq=False)
class _Choices:
    """The ways to extend a path, best bound first: regions, or at the root the first slices."""

    path: _Path | None
    options: Index
    bounds: Array
    budget: int = _BOXES

    def rest(self) -> "_Choices":
        return _Choices(self.path, self.options[1:], self.bounds[1:], self.budget)


class Search:
    """`point` and `bound` are valid at every moment, so the search can be left at any time.

    `needed` confines it to the supports that hold the given features, a set for each step.
    """

    def __init__(
        self,
        exact: ExactCritic,
        stages: list[Stage],
        start: CriticPoint | None,
        needed: Sequence[set[int]] = (),
    ) -> None:
        self._exact, self._stages, self._needed = exact, stages, needed
        self.point, self.nodes = start, 0
        self.value = math.inf if start is None else exact.objective(start)
        self._open: list[tuple[float, int, _Choices]] = []
        self._order = count(0, -1)  # the newest among equals, which is the deepest
        self._closed = math.inf  # the least bound of everything set aside
        self._current = math.inf  # the bound of the work in hand
        self._balls = lru_cache(32)(lambda h, slice_: stages[h].balls(slice_.support, slice_.lift))
        self._link = lru_cache(20_000)(lambda h, slice_, r: next_link(stages[h], slice_, r))
        chains = [first_link(slice_, exact.critic.start) for slice_ in stages[0].slices]
        bounds = [np.minimum(c.objective * c.lower, c.objective * c.upper).sum() for c in chains]
        self._push(self._choices(None, np.arange(len(chains)), np.array(bounds)))

    @property
    def bound(self) -> float:
        waiting = self._open[0][0] if self._open else math.inf
        return min(self._closed, self._current, waiting)

    @property
    def _gap(self) -> float:
        return _GAP * self._exact.tolerance(self.value if self.point is not None else 0.0)

    def steps(self) -> Iterator[None]:
        """Take the best open choice and follow its best extensions down, yielding as it goes."""
        while self._open and self._open[0][0] < self.value - self._gap:
            self._current = self._open[0][0]
            choices: _Choices | None = heapq.heappop(self._open)[2]
            while choices is not None and len(choices.options):
                self._push(choices.rest())
                choices = self._visit(choices)
                yield
            self._current = math.inf

    def _push(self, choices: _Choices) -> None:
        if len(choices.options):
            heapq.heappush(self._open, (float(choices.bounds[0]), next(self._order), choices))

    def _choices(self, path: _Path | None, options: Index, bounds: Array) -> _Choices:
        promising = bounds < self.value - self._gap
        self._closed = min(self._closed, float(bounds[~promising].min(initial=math.inf)))
        order = np.argsort(bounds[promising], kind="stable")
        return _Choices(path, options[promising][order], bounds[promising][order])

    def _visit(self, choices: _Choices) -> _Choices | None:
        path = self._extended(choices.path, int(choices.options[0]))
        h = len(path.regions)
        if h < len(self._needed) and not self._needed[h] <= set(path.slices[h].support.tolist()):
            return None
        whole = h == len(self._stages)
        settled = settle(path.chain, self.value, self._gap, choices.budget, whole)
        self.nodes += settled.nodes
        bound = max(settled.bound, float(choices.bounds[0]))
        if whole and settled.value < self.value:
            self._consider(path, settled.x)
        if bound >= self.value - self._gap:
            self._closed = min(self._closed, bound)
        elif settled.nodes == choices.budget < (_MOST_BOXES if whole else _MOST_BOXES_UNFINISHED):
            self._push(
                _Choices(choices.path, choices.options[:1], np.array([bound]), 4 * choices.budget)
            )
        elif whole:
            self._closed = min(self._closed, bound)
        else:
            return self._extensions(path, settled, bound)
        return None

    def _extended(self, path: _Path | None, option: int) -> _Path:
        if path is None:
            first = self._stages[0].slices[option]
            return _Path((first,), (), first_link(first, self._exact.critic.start))
        stage = self._stages[len(path.regions)]
        return _Path(
            (*path.slices, stage.following[stage.owner[option]]),
            (*path.regions, option),
            joined(path.chain, self._link(stage.h, path.slices[-1], option)),
        )

    def _extensions(self, path: _Path, settled: Settled, bound: float) -> _Choices:
        """The regions whose balls reach the path's last box, bounded through its minorant."""
        h, last = len(path.regions), path.slices[-1]
        regions, centre, moves, radius = self._balls(h, last)
        s, slope = len(last.support), settled.minorant[:-1]
        beyond = np.maximum(path.chain.lower[-s:] - centre, centre - path.chain.upper[-s:])
        apart = np.maximum(beyond - np.abs(moves).sum(axis=2), 0)
        near = np.linalg.norm(apart, axis=1) <= radius
        least = centre[near] @ slope - np.abs(slope @ moves[near]).sum(axis=1)
        least += settled.minorant[-1] - np.linalg.norm(slope) * radius[near]
        return self._choices(path, regions[near], np.maximum(least, bound))

    def _consider(self, path: _Path, x: Array) -> None:
        slices, blocks = path.slices[:-1], x.reshape(len(path.slices), -1)[:-1]
        point = point_of(
            self._exact.critic,
            [stage.regions.pattern(r) for stage, r in zip(self._stages, path.regions, strict=True)],
            [slice_.support for slice_ in slices],
            np.array([slice_.lift @ u for slice_, u in zip(slices, blocks, strict=True)]),
        )
        value = self._exact.objective(point)
        if value < self.value and self._exact.violation(point) is None:
            self.point, self.value = point, value
