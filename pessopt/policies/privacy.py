"""What a saved policy may hold of the people in its log."""

import numpy as np

from pessopt.arrays import Array, Index

FEWEST_EPISODES = 5  # that must share a row of numbers, or stand behind a mean, for it to be saved


def episodes_in(group: Index, episode: Index, n_groups: int) -> Index:
    """How many different episodes have a row in each group."""
    visits = np.unique(episode * n_groups + group)
    return np.bincount(visits % n_groups, minlength=n_groups)


def anonymous_factor(factor: Array, n_episodes: int) -> Array:
    """Rows F with the same FᵀF that are nobody's own; or none, if too few episodes made it."""
    if n_episodes < FEWEST_EPISODES or not len(factor):
        return factor[:0]
    _, sizes, directions = np.linalg.svd(factor, full_matrices=False)
    # Sparse rows can be their own singular vectors, so a fixed rotation mixes them.
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(len(sizes),) * 2))[0]
    return np.asarray(mixing @ (sizes[:, None] * directions))
