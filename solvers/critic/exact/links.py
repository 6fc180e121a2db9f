"""The program of one path of slices and patterns."""

from collections.abc import Sequence

import numpy as np

from pessopt.arrays import Array
from pessopt.solvers.critic.exact.simplex import empty_basis
from pessopt.solvers.critic.exact.spatial import PathProgram, branch
from pessopt.solvers.critic.exact.steps import ListedStep


def path_program(steps: Sequence[ListedStep], choices: Sequence[int], box: Array) -> PathProgram:
    """`choices` are the first step's slice and then each step's region; `box` is (2, s·steps)."""
    k, s = choices[0], steps[0].problem.sparsity
    objective, rows, links = steps[0].objective[k], [steps[0].slices.rows[k]], []
    for step, r in zip(steps, choices[1:], strict=True):
        regions, owner, first = step.regions, step.regions.owners[r], s * (step.h + 1)
        patterns = np.append(r, step.rivals(r, box[:, first : first + s]))
        rows.append(np.vstack([step.following.rows[owner], step.conditions(r)]))
        links.append(
            (
                _ellipsoid(step, k, r)[None],
                [float(step.problem.steps[step.h].alpha)],
                [len(patterns)],
                *(form[patterns] for form in (regions.centres, regions.costs, regions.boxes)),
                step.following.pulls[owner, None],
                step.following.slacks[owner, None],
                [step.l1],
            )
        )
        k = owner
    blocks = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    objective = np.append(objective, np.zeros(s * len(steps)))
    return PathProgram(
        objective, np.vstack(rows), blocks, *map(np.concatenate, zip(*links, strict=True))
    )


def _ellipsoid(step: ListedStep, k: int, r: int) -> Array:
    """The map from (u on slice k, the next u, 1) to a vector of length ‖w − c‖_Σ."""
    s, ours, theirs = step.problem.sparsity, step.slices.supports[k], step.regions.supports[r]
    features = np.array(sorted({*ours.tolist(), *theirs.tolist()} - {-1}))[:, None]
    move = (
        (features == ours) @ step.slices.lifts[k],
        (features == theirs) @ -step.regions.centres[r],
    )
    root = np.linalg.cholesky(step.covariance[features, features.T]).T
    return np.pad(root @ np.hstack(move), [(0, 2 * s - len(root)), (0, 0)])


def settle(
    path: PathProgram, box: Array, cutoff: float, gap: float, most: int
) -> tuple[float, Array | None, int]:
    """Search up to `most` boxes for the path's optimum, within `gap`, if it is below `cutoff`.

    Returns a bound, a point below the cutoff if it found one, and the number of boxes.
    """
    n, s = len(path.objective), path.rows.shape[1] - 1
    boxes, bounds, points = np.empty((most + 2, 2, n)), np.empty(most + 2), np.empty((2, n))
    boxes[0], bounds[0] = box, -np.inf
    size = max(float(np.abs(box).max()), 1e-100)
    room = empty_basis(n), boxes, bounds, points, np.empty((s + 3, s + 1))
    bound, value, nodes = branch(s, path, cutoff, gap, size, *room)
    return bound, points[0] if value < cutoff else None, nodes
