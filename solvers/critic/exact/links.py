"""The program of one path of slices and patterns, built link by link."""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.solvers.critic.exact.simplex import empty_basis
from pessopt.solvers.critic.exact.spatial import PathProgram, branch
from pessopt.solvers.critic.exact.steps import ListedStep, root_of


def first_link(step: ListedStep, k: int) -> PathProgram:
    """The path that has chosen only the first step's slice."""
    s, rows, none = step.problem.sparsity, step.slices.rows[k], np.empty(0)
    return PathProgram(
        objective=step.objective[k],
        rows=rows,
        row_blocks=np.zeros(len(rows), np.int64),
        maps=np.empty((0, 2 * s, 2 * s + 1)),
        alphas=none,
        counts=np.empty(0, np.int64),
        centres=step.regions.centres[:0],
        costs=step.regions.costs[:0],
        boxes=step.regions.boxes[:0],
        pulls=step.slices.pulls[:0],
        slacks=none,
        radii=none,
    )


def next_link(step: ListedStep, k: int, r: int, box: Array) -> PathProgram:
    """What a path that ends on slice k gains by choosing this box of region r."""
    s, regions, owner = step.problem.sparsity, step.regions, step.regions.owners[r]
    patterns: Index = np.append(r, step.rivals(r, box))
    ours, theirs = step.slices.supports[k], regions.supports[r]
    features = np.array(sorted({*ours.tolist(), *theirs.tolist()} - {-1}))[:, None]
    move = np.hstack(
        [(features == ours) @ step.slices.lifts[k], (features == theirs) @ -regions.centres[r]]
    )
    maps = np.zeros((1, 2 * s, 2 * s + 1))
    maps[0, : len(move)] = root_of(step.covariance[features, features.T], step.h).T @ move
    rows = np.vstack([step.following.rows[owner], step.conditions(r)])
    return PathProgram(
        objective=np.zeros(s),
        rows=rows,
        row_blocks=np.full(len(rows), step.h + 1),
        maps=maps,
        alphas=np.array([step.problem.steps[step.h].alpha], np.float64),
        counts=np.array([len(patterns)]),
        centres=regions.centres[patterns],
        costs=regions.costs[patterns],
        boxes=regions.boxes[patterns],
        pulls=step.following.pulls[owner, None],
        slacks=step.following.slacks[owner, None],
        radii=np.array([step.l1]),
    )


def settle(
    path: PathProgram, box: Array, cutoff: float, gap: float, most: int, whole: bool
) -> tuple[float, Array | None, int]:
    """Search up to `most` boxes for the path's optimum, within `gap`, if it is below `cutoff`.

    Returns a bound, a point below the cutoff if it found one, and the number of boxes.
    A path that is not `whole` stops at the first point that shows it cannot be discarded.
    """
    n, s = len(path.objective), path.rows.shape[1] - 1
    boxes, bounds, points = np.empty((most + 2, 2, n)), np.empty(most + 2), np.empty((2, n))
    boxes[0], bounds[0] = box, -np.inf
    enough, size = -np.inf if whole else cutoff - gap, max(float(np.abs(box).max()), 1e-100)
    room = empty_basis(n), boxes, bounds, points, np.empty((s + 3, s + 1))
    bound, value, nodes = branch(s, path, cutoff, enough, gap, size, *room)
    return bound, points[0] if value < cutoff else None, nodes
