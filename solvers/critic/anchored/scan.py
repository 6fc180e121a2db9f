"""One step's best supports for a direction q, found without listing the others.

Supports that keep the same part of T form a family, and differ in their outsiders O. One choice of
v_T = g and of the ℓ1 price μ bounds them all (see `dual_bound` and `geometry`):

    q·w ≥ min g·c − μ·l1 − α·√(gᵀ Σ_TT⁻¹ g + q̃_Oᵀ Σ̃_OO⁻¹ q̃_O),

with q̃ = q − Σ_{·T} Σ_TT⁻¹ g, shrunk by μ. The choice comes from the family's likeliest member, its
leader. Only an O whose last term is large can then matter: a best-subset search finds those. Each
that the other members' multipliers do not rule out gets a bound of its own. After a prefix of fixed
supports, q too comes from the leader: it is the prefix's tangent where the leader leaves it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.anchored.dual_bound import (
    BASE,
    PRICE,
    WORK,
    Prefix,
    bound_prefix,
)
from pessopt.solvers.critic.anchored.geometry import Geometry, whiten
from pessopt.solvers.critic.anchored.program import Cuts
from pessopt.solvers.jit import bare_kernel, kernel
from pessopt.solvers.kernels import insert_largest

_STIFF, _SOFT = 1e4, 30.0  # a single prefix must give a point, and a scan only modest multipliers
_LEADER_ROUNDS = 2
_MEMORY = 8
_FAMILY, _DEPTH, FOUND, _SEEN = 0, 1, 2, 3  # in `cursor`; depth −k is the k-th try at a leader
_CEILING, _SLACK, _BASE = 0, 1, 2  # in `levels`


class Scan(NamedTuple):
    """A scan's results and its place, so that it can stop and go on."""

    bounds: Array  # (capacity,) of the best supports so far
    supports: Index  # (capacity, s)
    cursor: Index
    levels: Array
    chosen: Index  # (s,) the outsiders on the path
    barred: Index  # (d,) 1 + the depth at which a feature was tried; 0 if it is free
    rates: Array  # (s + 1, d) q̃ given the path so far
    variances: Array  # (s + 1, d) the diagonal of Σ̃, likewise
    rows: Array  # (s + 1, d) Cholesky rows of the path
    scores: Array  # (s + 1,) what stands under the root
    memory: Array  # (_MEMORY, d + 2) the family's latest bounds: q̃, then the other two terms

    @property
    def least(self) -> float:
        """A bound on every support that is left out, or that ties with the worst one kept."""
        return self.levels.item(_CEILING) - self.levels.item(_SLACK)

    @staticmethod
    def room(s: int, d: int) -> "Scan":
        marks = np.empty(s, np.int64), np.empty(d, np.int64)
        paths = [np.empty(shape) for shape in [*[(s + 1, d)] * 3, s + 1, (_MEMORY, d + 2)]]
        return Scan._make([*[None] * 4, *marks, *paths])

    def begin(self, capacity: int, ceiling: float, slack: float) -> "Scan":
        """A new scan that works in this one's room."""
        s = len(self.chosen)
        found = np.empty(capacity), np.empty((capacity, s), np.int64)
        return Scan._make(
            [*found, np.array([0, -1, 0, 0]), np.array([ceiling, slack, 0.0]), *self[4:]]
        )


def families(geometry: Geometry, h: int) -> Index:
    """A first leader for each family: the part of T that it keeps, then −1 for each outsider."""
    t, (s, d) = int(geometry.size[h]), geometry.factor.shape[1:]
    spare, parts = int(geometry.spare[h]), list[list[int]]([[]])
    for i, droppable in enumerate(geometry.droppable[h, :t].tolist()):
        parts = [[*part, i] for part in parts] + (parts if droppable else [])
    # With too few outsiders to fill it, a family lies inside one that keeps more.
    full = [part for part in parts if spare + t - len(part) <= d - t]
    return np.array([part + [-1] * (s - len(part)) for part in full], np.int64)


@kernel
def advance(
    geometry_arrays: tuple[Any, ...],
    cut_arrays: tuple[Any, ...],
    prefix_arrays: tuple[Any, ...],
    scan_arrays: tuple[Any, ...],
    leaders: Index,
    first: int,
    h: int,
    q: Array,
    until: float,
) -> bool:
    """Go on until the scan is done, which returns True, or the work count reaches `until`.

    The bounds are on q·w_first, with the supports that `prefix` holds for the steps before h. With
    no `leaders`, it holds step h's too, and its one bound goes to `scan.bounds`.
    The tuples come without their names, which numba takes longer to read than most scans take.
    """
    geometry, cuts = Geometry(*geometry_arrays), Cuts(*cut_arrays)
    prefix, scan = Prefix(*prefix_arrays), Scan(*scan_arrays)
    t, support = geometry.size[h], prefix.supports[h]
    if not len(leaders):  # an entry point of its own would take seconds to compile
        cutoff = scan.levels[_CEILING]
        scan.bounds[0] = bound_prefix(geometry, cuts, prefix, first, h, q, cutoff, _STIFF)
    while scan.cursor[_FAMILY] < len(leaders) and scan.levels[_CEILING] > -math.inf:
        if prefix.facts[WORK] >= until:
            return False
        leader, leading = leaders[scan.cursor[_FAMILY]], scan.cursor[_DEPTH] < 0
        room = geometry.spare[h] + t
        for i in range(len(leader)):
            support[i] = leader[i]
            if 0 <= leader[i] < t:
                room -= 1
        outsiders = support[geometry.spare[h] + t - room :][:room]
        if not (leading or _step(geometry, prefix, scan, h, outsiders)):
            continue
        cutoff = scan.levels[_CEILING] - scan.levels[_SLACK]
        bound = bound_prefix(geometry, cuts, prefix, first, h, q, cutoff, _SOFT)
        if scan.cursor[_DEPTH] == -1:
            scan.cursor[_SEEN] = 0
        if not room:
            scan.cursor[_FAMILY] += 1
        elif bound > -math.inf:
            latest = scan.memory[scan.cursor[_SEEN] % _MEMORY]
            scan.cursor[_SEEN] += 1
            _bound_family(geometry, prefix, first, h, q, latest)
        if leading and room and bound > -math.inf:
            _take_lead(geometry, scan, h, room)
            if scan.cursor[_DEPTH] > -_LEADER_ROUNDS and not _same(outsiders, scan.chosen):
                for i in range(room):
                    leader[geometry.spare[h] + t - room + i] = scan.chosen[i]
                scan.cursor[_DEPTH] -= 1
                continue
            scan.cursor[_DEPTH] = 0
        _record(scan, prefix, h, bound)
    return True


@bare_kernel
def _bound_family(
    geometry: Geometry, prefix: Prefix, first: int, h: int, q: Array, rates: Array
) -> None:
    """Write a row of `Scan.memory` from the multipliers of the member just bounded."""
    t, d, price = geometry.size[h], len(q), prefix.facts[PRICE]
    for j in range(d):
        rates[j] = q[j] if h == first else 0.0
    for i in range(geometry.size[h - 1] if h > first else 0):
        for j in range(d):
            rates[j] += prefix.tangents[h - 1, i] * geometry.slope[h - 1, i, j]
    for j in range(t):
        rates[j] = prefix.tangents[h, j]
    rates[d], rates[d + 1] = prefix.facts[BASE], whiten(geometry, h, rates)
    for j in range(d):
        rates[j] -= max(-price, min(price, rates[j]))
    prefix.facts[WORK] += d * (2 + t / 2)


@bare_kernel
def _take_lead(geometry: Geometry, scan: Scan, h: int, room: int) -> None:
    """Root the path in the latest bound, and choose the outsiders that it favours."""
    _adopt(scan, scan.memory[scan.cursor[_SEEN] - 1], room - room)
    for j in range(len(scan.barred)):
        scan.variances[0, j], scan.barred[j] = geometry.diagonal[h, j], 0
    for i in range(room):
        scan.chosen[i] = _likeliest(scan.rates[0], scan.variances[0], scan.barred, geometry.size[h])
        scan.barred[scan.chosen[i]] = 1
    for i in range(room):
        scan.barred[scan.chosen[i]] = 0


@bare_kernel
def _adopt(scan: Scan, bound: Array, depth: int) -> None:
    """Measure the path, down to this depth, by a row of `Scan.memory`. Any row holds anywhere."""
    d = len(scan.barred)
    scan.levels[_BASE], scan.scores[0] = bound[d], bound[d + 1]
    for j in range(d):
        scan.rates[0, j] = bound[j]
    for k in range(depth):
        _explain(scan, k)


@bare_kernel
def _explain(scan: Scan, depth: int) -> None:
    """Take out of the rates what the outsider at this depth accounts for."""
    j, row, rates, left = (
        scan.chosen[depth],
        scan.rows[depth],
        scan.rates[depth],
        scan.rates[depth + 1],
    )
    white = rates[j] / math.sqrt(scan.variances[depth, j])
    scan.scores[depth + 1] = scan.scores[depth] + white**2
    for k in range(len(row)):
        left[k] = rates[k] - white * row[k]


@bare_kernel
def _refuted(scan: Scan, alpha: float, room: int) -> bool:
    """Whether a remembered bound puts the path's outsiders over the ceiling.

    That bound then steers the search, since it is likely to rule out whole branches nearby.
    """
    d, white = len(scan.barred), scan.rows[room]
    for k in range(min(scan.cursor[_SEEN], _MEMORY)):
        score = scan.memory[k, d + 1]
        for a in range(room):
            j = scan.chosen[a]
            rate = scan.memory[k, j]
            for b in range(a):
                rate -= scan.rows[b, j] * white[b]
            white[a] = rate / math.sqrt(scan.variances[a, j])
            score += white[a] ** 2
        bound = scan.memory[k, d] - alpha * math.sqrt(score)
        if bound >= scan.levels[_CEILING] - scan.levels[_SLACK]:
            _adopt(scan, scan.memory[k], room - 1)
            return True
    return False


@bare_kernel
def _step(geometry: Geometry, prefix: Prefix, scan: Scan, h: int, outsiders: Index) -> bool:
    """One move of the depth-first search. True if it has put a rival into `outsiders`."""
    depth, d = scan.cursor[_DEPTH], len(scan.barred)
    prefix.facts[WORK] += 50 + d * (2 + depth)
    j = _next_outsider(geometry, scan, h, depth, len(outsiders) - depth)
    if j < 0:
        for i in range(d):
            scan.barred[i] = 0 if scan.barred[i] > depth else scan.barred[i]
        scan.cursor[_DEPTH] = depth - 1
        scan.cursor[_FAMILY] += depth == 0
        return False
    scan.chosen[depth], scan.barred[j] = j, depth + 1
    if depth + 1 < len(outsiders):
        _condition(geometry, scan, h, depth, j)
        scan.cursor[_DEPTH] = depth + 1
        return False
    if _same(outsiders, scan.chosen) or _refuted(scan, geometry.alpha[h], len(outsiders)):
        return False
    for i in range(len(outsiders)):
        outsiders[i] = scan.chosen[i]
    return True


@bare_kernel
def _likeliest(rates: Array, variances: Array, barred: Index, t: int) -> int:
    """The free outsider that adds most to the score, or −1."""
    best, most = -1, -1.0
    for j in range(t, len(rates)):
        if not (rates[j] ** 2 <= most * variances[j] and variances[j] > 0) and not barred[j]:
            if not variances[j] > 0:  # singular to rounding, which its own bound will report
                return j
            best, most = j, rates[j] ** 2 / variances[j]
    return best


@bare_kernel
def _next_outsider(geometry: Geometry, scan: Scan, h: int, depth: int, left: int) -> int:
    """The outsider to try next, or −1 if no `left` free ones can get under the ceiling."""
    t, rates, variances = geometry.size[h], scan.rates[depth], scan.variances[depth]
    reach = (scan.levels[_BASE] - scan.levels[_CEILING] + scan.levels[_SLACK]) / geometry.alpha[h]
    needed, j = reach * abs(reach) - scan.scores[depth], 0
    if left == 1:  # most such nodes have no rival, and counting them needs no branches
        for k in range(len(rates)):
            short = (rates[k] ** 2 <= needed * variances[k]) & (variances[k] > 0)
            j += (k >= t) & (scan.barred[k] == 0) & (not short)
        return _likeliest(rates, variances, scan.barred, t) if j else -1
    top, least = scan.rows[depth + 1], geometry.minorant[h]  # free until the path goes deeper
    for i in range(left):
        top[i] = -1.0
    for k in range(t, len(rates)):
        if not rates[k] ** 2 <= top[left - 1] * least[k] and scan.barred[k] == 0:
            gain = rates[k] ** 2 / least[k] if variances[k] > 0 else math.inf
            j = k if gain > top[0] else j
            insert_largest(top, left, gain)
    for i in range(left):
        needed -= top[i]
    return -1 if top[left - 1] < 0 or needed >= 0 else j


@bare_kernel
def _condition(geometry: Geometry, scan: Scan, h: int, depth: int, j: int) -> None:
    """One step of Cholesky on Σ̃, with j as the pivot."""
    row, schur = scan.rows[depth], geometry.schur[h, j]
    scale = 1 / math.sqrt(scan.variances[depth, j])
    for k in range(len(row)):
        row[k] = schur[k] * scale
    for i in range(depth):
        earlier, weight = scan.rows[i], scan.rows[i, j] * scale
        for k in range(len(row)):
            row[k] -= weight * earlier[k]
    for k in range(len(row)):
        scan.variances[depth + 1, k] = scan.variances[depth, k] - row[k] ** 2
    _explain(scan, depth)


@bare_kernel
def _same(outsiders: Index, chosen: Index) -> bool:
    shared = 0
    for j in outsiders:
        for k in range(len(outsiders)):
            shared += j == chosen[k]
    return shared == len(outsiders)


@bare_kernel
def _record(scan: Scan, prefix: Prefix, h: int, bound: float) -> None:
    """Keep the support if it is among the best. A full list lowers the ceiling to its worst."""
    if bound >= scan.levels[_CEILING] - scan.levels[_SLACK]:
        return
    if bound == -math.inf:  # ends the scan
        scan.levels[_CEILING] = bound
        return
    capacity, slot = len(scan.bounds), scan.cursor[FOUND]
    if slot < capacity:
        scan.cursor[FOUND] += 1
    else:
        slot = 0
        while scan.bounds[slot] < scan.levels[_CEILING]:
            slot += 1
    scan.bounds[slot] = bound
    for i in range(len(scan.chosen)):
        scan.supports[slot, i] = prefix.supports[h, i]
    if scan.cursor[FOUND] == capacity:
        scan.levels[_CEILING] = -math.inf
        for other in scan.bounds:
            scan.levels[_CEILING] = max(scan.levels[_CEILING], other)
