"""The exact search: rival plans take turns until one of them has covered every support."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from pessopt.arrays import Array
from pessopt.problems.regression import Fit
from pessopt.solvers.srle2 import caps, subsets
from pessopt.solvers.srle2.charges import Features, features_of
from pessopt.solvers.srle2.design import Design, Scaled
from pessopt.solvers.srle2.gram import Gram, gram_of, worth_forming
from pessopt.solvers.srle2.lanes import Lanes, Mapper
from pessopt.solvers.srle2.nodes import MAX_BOX_COLUMNS, SHARE
from pessopt.solvers.srle2.prover import nodes_for, prove

_FIRST_SLICE, _LONGEST_SLICE = 2e6, 1e7
_FEW_SUPPORTS = 100
_REPORTS = 512
_LEAVES = 32
_BATCH_ENTRIES = 2_000_000
_MAX_REMEMBERED = 2_000_000
_FAVOUR = 8  # the likelier plan gets this many times the other's work


class Plan:
    """The prover, on the whole tree of supports or on those that a screen leaves open."""

    def __init__(self, design: Design, screen: Lanes | None, keep: bool) -> None:
        self._design, self._screen = design, screen
        nodes = nodes_for(design, np.zeros((0 if screen else 1, 0)))
        nodes[:, SHARE] = 1
        self._prover = Lanes(prove, design, keep, nodes, (_LEAVES, nodes.shape[1]))
        self._parts = [self._prover, screen] if screen else [self._prover]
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

    def screens(self) -> tuple[Lanes | None, Callable[[], Lanes] | None]:
        """The first plan's screen, if it has one, and a maker of the second's."""
        design = self.design
        d, s = len(design.columns) - 2, design.sparsity
        if math.comb(d, s) <= _FEW_SUPPORTS:
            return None, None

        def by_caps() -> Lanes:
            return Lanes(caps.screen, design, self._features, caps.roots(design), (_REPORTS, s))

        first = None
        if worth_forming(design):
            roots = subsets.roots(design)
            first = Lanes(subsets.screen, design, self._gram, roots, (_REPORTS + d, s))
        return first, by_caps if s <= MAX_BOX_COLUMNS else None


class Search:
    """Finds the leaves below a cutoff, which may fall between slices but never rise."""

    def __init__(self, space: Space, mapper: Mapper, keep: bool = False) -> None:
        self._design, self._mapper, self._keep = space.design, mapper, keep
        first, self._second = space.screens()
        self._plans = [Plan(space.design, first, keep)]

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
        plan = first = self._plans[0]
        if self._second is not None and first.work > 0:
            if len(self._plans) == 1:
                self._plans.append(Plan(self._design, self._second(), self._keep))
            second = self._plans[1]
            # The first plan knows its pace. The second is favoured until it has had its chance.
            remaining = first.work * (1 - first.done) / max(first.done, 1e-300)
            ratio = _FAVOUR if second.work * _FAVOUR < remaining else 1 / _FAVOUR
            plan = second if second.work < ratio * first.work else first
        return plan.advance(cutoff, self._mapper)
