"""The exact search: rival plans take turns until one of them has covered every support."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from pessopt.arrays import Array
from pessopt.problems.regression import Fit
from pessopt.solvers.regression.search import caps, subsets
from pessopt.solvers.regression.search.charges import Features, features_of
from pessopt.solvers.regression.search.design import Design, Scaled
from pessopt.solvers.regression.search.gram import Gram, gram_of, worth_forming
from pessopt.solvers.regression.search.lanes import Lanes, Mapper
from pessopt.solvers.regression.search.nodes import LAST, MAX_BOX_COLUMNS, SHARE
from pessopt.solvers.regression.search.patterns import Patterns
from pessopt.solvers.regression.search.prover import nodes_for, prove

_FIRST_SLICE, _LONGEST_SLICE = 2e6, 1e7
_FEW_SUPPORTS = 100
_MAX_PATTERNS = 100_000
_LATE = 1e8  # work before any plan but the first two is started
_REPORTS = 512
_LEAVES = 32
_BATCH_ENTRIES = 2_000_000
_MAX_REMEMBERED = 2_000_000
_FAVOUR = 8  # the likelier plan gets this many times the other's work


class Plan:
    """The prover, on the whole tree of supports or on those that a screen leaves open."""

    def __init__(
        self, design: Design, screen: Lanes | Patterns | None, keep: bool, listed: int = 0
    ) -> None:
        self._design, self._screen = design, screen
        nodes = nodes_for(design, np.zeros((0 if screen and not listed else 1, 0)))
        nodes[:, SHARE] = 1
        if listed:
            nodes[:, LAST] = listed
        self._prover = Lanes(prove, design, keep, nodes, (_LEAVES, nodes.shape[1]))
        self._parts: list[Lanes | Patterns] = [self._prover, screen] if screen else [self._prover]
        self._seen: set[bytes] = set()
        self._waiting = np.empty((0, design.sparsity))

    @property
    def open(self) -> bool:
        return len(self._waiting) > 0 or any(part.open for part in self._parts)

    @property
    def work(self) -> float:
        return sum(part.work for part in self._parts)

    @property
    def nodes(self) -> int:
        return sum(part.nodes for part in self._parts)

    @property
    def floor(self) -> float:
        return self._prover.floor

    @property
    def done(self) -> float:
        return min(1.0, max(0.0, 1 - self._parts[-1].share))

    def advance(self, cutoff: float, mapper: Mapper) -> Array:
        quota = min(max(_FIRST_SLICE, self.work / 16), _LONGEST_SLICE)
        if self._screen is not None and not self._prover.open:
            if len(self._waiting) == 0:
                supports = np.sort(self._screen.advance(cutoff, quota, mapper), axis=1)
                self._screen.work += 1000 * len(supports)
                self._waiting = self._unseen(supports)
                return np.empty((0, 0))
            batch = max(1, _BATCH_ENTRIES // self._design.columns.shape[1])
            self._prover.add(nodes_for(self._design, self._waiting[:batch][::-1]))
            self._waiting = self._waiting[batch:]
        return self._prover.advance(cutoff, quota, mapper)

    def _unseen(self, supports: Array) -> Array:
        if len(self._seen) > _MAX_REMEMBERED:
            self._seen.clear()
        rows = {support.tobytes(): row for row, support in enumerate(supports)}
        fresh = supports[[row for key, row in rows.items() if key not in self._seen]]
        self._seen.update(rows)
        return fresh


class Space:
    """What every search of one problem shares."""

    def __init__(self, scaled: Scaled, incumbent: Fit) -> None:
        self.design = scaled.design
        self._weights = incumbent.weights[scaled.features] * scaled.scale[:-2] / scaled.scale[-1]

    @cached_property
    def _gram(self) -> Gram:
        return gram_of(self.design, self._weights)

    @cached_property
    def _features(self) -> Features:
        return features_of(self.design)

    def first_plan(self, keep: bool) -> Plan:
        d, s = len(self.design.columns) - 2, self.design.sparsity
        many = math.comb(d, s) > _FEW_SUPPORTS
        by_gram = many and self.design.trim == 0 and worth_forming(self.design)
        return self.by_subsets(keep) if by_gram else Plan(self.design, None, keep)

    def rivals(self) -> list[tuple[float, Callable[[bool], Plan]]]:
        """Other plans, each with the work after which it is worth starting."""
        design = self.design
        d, n, s = len(design.columns) - 2, design.columns.shape[1], design.sparsity
        rivals: list[tuple[float, Callable[[bool], Plan]]] = []
        if math.comb(d, s) > _FEW_SUPPORTS and s <= MAX_BOX_COLUMNS:
            listing = math.comb(d - 1, s - 1) * (500 + 15.0 * n)
            rivals += [(0, self.by_caps), (max(listing, _LATE), partial(self.by_caps, listed=1))]
        if math.comb(d, s) > _FEW_SUPPORTS and design.trim > 0 and worth_forming(design):
            count = self._patterns().count
            if count <= _MAX_PATTERNS:
                rivals.append((max(1e5 * count, _LATE), self.by_patterns))
        return rivals

    def by_subsets(self, keep: bool) -> Plan:
        return Plan(self.design, _subset_screen(self.design, self._gram), keep)

    def by_patterns(self, keep: bool) -> Plan:
        return Plan(self.design, self._patterns(), keep)

    def by_caps(self, keep: bool, listed: int = 0) -> Plan:
        """Supports with one of the `listed` best features go to the prover's tree instead.

        That pays when one feature, such as a constant, leaves little but noise to explain.
        """
        design = self.design
        roots = caps.roots(design)
        sides = roots[:, -4 * (len(design.columns) - 2) :]
        for half in np.split(sides, 2, axis=1):  # the caps, and the lowered caps
            half[:, : 2 * listed] = 0
        screen = Lanes(caps.screen, design, self._features, roots, (_REPORTS, design.sparsity))
        return Plan(design, screen, keep, listed)

    def _patterns(self) -> Patterns:
        return Patterns(
            self.design, lambda rows: _subset_screen(rows, gram_of(rows, self._weights))
        )


def _subset_screen(design: Design, gram: Gram) -> Lanes:
    found = (_REPORTS + len(design.columns), design.sparsity)
    return Lanes(subsets.screen, design, gram, subsets.roots(design), found)


class Search:
    """Finds the leaves below a cutoff, which may fall between slices but never rise."""

    def __init__(self, space: Space, mapper: Mapper, keep: bool = False) -> None:
        self._space, self._mapper, self._keep = space, mapper, keep
        self._plans = [space.first_plan(keep)]
        self._rivals: list[tuple[float, Callable[[bool], Plan]]] | None = None

    @property
    def open(self) -> bool:
        return all(plan.open for plan in self._plans)

    @property
    def work(self) -> float:
        return sum(plan.work for plan in self._plans)

    @property
    def nodes(self) -> int:
        return sum(plan.nodes for plan in self._plans)

    @property
    def done(self) -> float:
        """A rough share of the whole."""
        return max(plan.done for plan in self._plans)

    def bound(self, cutoff: float) -> float:
        """What a closed search has proved, less a margin for rounding in the sums."""
        return min(cutoff, *(plan.floor for plan in self._plans)) * (1 - 1e-7)

    def advance(self, cutoff: float) -> Array:
        """One slice of work; returns the leaves that it found."""
        first = self._plans[0]
        if first.work > 0:
            if self._rivals is None:
                self._rivals = self._space.rivals()
            due = [rival for rival in self._rivals if rival[0] <= self.work]
            self._rivals = [rival for rival in self._rivals if rival not in due]
            self._plans += [make(self._keep) for _, make in due]
        # The first plan knows its pace. The others are favoured until they have had their chance.
        remaining = first.work * (1 - first.done) / max(first.done, 1e-300)
        others = self.work - first.work
        ratio = _FAVOUR if others * _FAVOUR < remaining else 1 / _FAVOUR
        turn = self._plans[1:] if others < ratio * first.work else []
        return min(turn, key=lambda plan: plan.work, default=first).advance(cutoff, self._mapper)
