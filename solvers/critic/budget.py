"""What a critic's search may spend: time, counted work and memory."""

import math
from dataclasses import dataclass, replace

from pessopt.clock import Clock, interrupted
from pessopt.solvers.options import Options


class NoProof(Exception):
    """A search ends here, with its best point and bound. The message says why."""


class MemoryLimit(NoProof):
    pass


@dataclass
class Budget:
    """Work is counted, roughly in nanoseconds, so a search stops at the same place on every run."""

    clock: Clock
    work: float = math.inf
    gigabytes: float = 1.0
    foresees: bool = False  # stop as soon as the work ahead looks too much
    spent: float = 0.0

    def spend(self, work: float, ahead: float = 0.0) -> None:
        """Count work done. `ahead` is an estimate of the least that is still to come."""
        self.spent += work
        if self.clock.expired:
            cause = "Ctrl-C" if interrupted() else "the time limit"
            raise NoProof(f"{cause} came before the proof")
        if self.spent + self.foresees * ahead > self.work:
            raise NoProof("a proof would be slow; `solver='search'` keeps going")

    def hold(self, size: float) -> None:
        """Stop if the search would hold more than its limit, at `size` bytes."""
        if size > 1e9 * self.gigabytes:
            raise MemoryLimit(f"the search needs over {self.gigabytes:g} GB; raise `memory_limit`")


def reason(stop: NoProof | MemoryError, best: int = 1) -> str:
    why = stop if isinstance(stop, NoProof) else "memory ran out; lower `memory_limit` or `alpha`"
    return f"best point found: {why}" + "; better alternatives may exist" * (best > 1)


def unproving(options: Options) -> Options:
    return replace(options, solver="heuristic", formulation=None, best=1)


def within(options: Options, clock: Clock) -> Options:
    """The options, with the time that is left."""
    left = None if clock.limit == math.inf else clock.remaining
    return options if left == options.time_limit else replace(options, time_limit=left)
