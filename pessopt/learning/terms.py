"""Building a table's dictionary. It looks at states alone, never at actions or rewards."""

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.logs.rows import Rows
from pessopt.policies.dictionary import Bumps, Dictionary
from pessopt.policies.privacy import FEWEST_EPISODES, episodes_in

_ENTRIES = 10_000_000  # in the products of all states, and in their thresholds: about a second each
_MOST_PRODUCTS = 300  # of 24 columns
_MOST_CUTS = 7  # of one column
_MOST_BUMPS = 200  # for one step. Over several, errors add up: twice as many gain 14% on Acrobot
_ROWS_A_TERM = 4  # with fewer, the products or thresholds mostly add chances to fit noise
_ROWS_A_BUMP = 20
_SAMPLE = 20_000  # rows, from which quantiles and centres are taken


def build_dictionary(values: Array, rows: Rows, seed: int) -> Dictionary:
    """Terms over the (states, p) `values`, as many as the rows can support."""
    rng = np.random.default_rng(seed)
    shared = _shared_columns(values, rows)
    rows = rows.where(rng.random(len(rows)) < _SAMPLE / len(rows))
    sample = values[rows.state]
    varied = shared[1:][np.ptp(sample[:, shared[1:]], axis=0) > 0]
    numeric = varied[~np.isin(sample[:, varied], (0, 1)).all(axis=0)]
    room = min(_ENTRIES // len(values), len(rows) // _ROWS_A_TERM)

    left, right = _products(sample, varied, numeric, min(room, _MOST_PRODUCTS))
    cut_columns, cuts = _thresholds(sample, numeric, room)
    return Dictionary(
        np.r_[shared, left, cut_columns],
        np.r_[np.zeros_like(shared), right, np.zeros_like(cut_columns)],
        np.r_[np.full(len(shared) + len(left), np.nan), cuts],
        _bumps(sample, numeric, rows, seed),
    )


def _shared_columns(values: Array, rows: Rows) -> Index:
    """The constant, and the columns that are not 0 in enough episodes to single nobody out."""
    visitors = episodes_in(rows.state, rows.episode, len(values))
    reach = visitors @ (values != 0)  # counts an episode once for each of its states
    for j in np.flatnonzero(
        (reach >= FEWEST_EPISODES) & (reach < FEWEST_EPISODES * (rows.step.max() + 1))
    ):
        reach[j] = len(np.unique(rows.episode[values[rows.state, j] != 0]))
    return np.flatnonzero(np.r_[True, reach[1:] >= FEWEST_EPISODES])


def _products(sample: Array, varied: Index, numeric: Index, room: int) -> tuple[Index, Index]:
    """Every pair of columns, or else every pair of numbers, or else the numbers' squares."""
    for columns in (varied, numeric):
        if len(columns) * (len(columns) - 1) // 2 <= room:
            i, j = np.triu_indices(len(columns))
            present = (sample[:, columns] != 0).astype(np.float32)
            useful = ((present.T @ present)[i, j] >= FEWEST_EPISODES) & (
                (i < j) | np.isin(columns[i], numeric)
            )
            return columns[i[useful]], columns[j[useful]]
    return (numeric, numeric) if len(numeric) <= room else (numeric[:0], numeric[:0])


def _thresholds(sample: Array, numeric: Index, room: int) -> tuple[Index, Array]:
    """Cuts at evenly spaced quantiles, rounded so that none is someone's own value."""
    count = min(_MOST_CUTS, room // max(len(numeric), 1))
    levels = np.arange(1, count + 1) / (count + 1)
    quantiles = np.quantile(sample[:, numeric], levels, axis=0).reshape(count, len(numeric))
    cuts = (np.floor(quantiles * 500) + 0.5) / 500
    pairs = np.unique(np.column_stack([np.tile(numeric, count), cuts.ravel()]), axis=0)
    columns, cuts = pairs[:, 0].astype(np.int64), pairs[:, 1]
    splits = cuts < sample.max(axis=0)[columns]
    return columns[splits], cuts[splits]


def _bumps(sample: Array, numeric: Index, rows: Rows, seed: int) -> Bumps:
    """Centred on the means of k-means cells, of which each holds several episodes."""
    from sklearn.cluster import KMeans, kmeans_plusplus

    units = sample[:, numeric].std(axis=0)
    points = sample[:, numeric] / units
    fingerprints = points @ np.sqrt(np.linspace(1, 2, len(numeric)))
    _, first, which, repeats = np.unique(fingerprints, True, True, True)
    most = _MOST_BUMPS * (2 if rows.step.any() else 1)
    count = min(most, len(points) // _ROWS_A_BUMP, len(first) // 2)
    if count < 2:
        return Bumps()
    # One draw for each centre, where the default's eight would take most of the time.
    start = kmeans_plusplus(
        points[first], count, sample_weight=repeats, random_state=seed, n_local_trials=1
    )[0]
    cells = KMeans(count, init=start, max_iter=10)
    cells.fit(points[first], sample_weight=repeats)
    shared = episodes_in(cells.labels_[which], rows.episode, count) >= FEWEST_EPISODES
    return Bumps(numeric, units, cells.cluster_centers_[shared].round(2))
