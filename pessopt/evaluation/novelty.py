"""What a log has too little of to judge a policy by, however well a model fits the rest."""

import numpy as np

from pessopt.arrays import Index, Mask
from pessopt.logs.encoders import TableEncoder
from pessopt.logs.features import Indicators
from pessopt.logs.states import TableStates
from pessopt.logs.steps import Regressions
from pessopt.logs.tables import read_table

FEW = 4  # episodes: too few to measure anything by, even with no poison
_MOST_STATES = 2000


def array_evidence(data: Regressions, hidden: int) -> Index:
    """(N, H, A): the episodes behind each action, or behind its rarest feature, where few are.

    A sparse fit gives no weight to a feature that it never saw, which is no evidence of safety.
    """
    log, few = data.log, max(hidden, FEW)
    assert isinstance(log.features, np.ndarray)
    features = log.features[:, : data.horizon]
    taken = np.eye(log.n_actions, dtype=bool)[log.actions[:, : data.horizon]]
    by_action = (taken & data.present[:, :, None]).any(axis=1).sum(axis=0)
    if by_action.max() <= 2 * few:  # the actions are many, and only their features mean anything
        by_action[:] = log.n_episodes
    evidence: Index = np.broadcast_to(by_action, taken.shape).copy()
    used = np.zeros((log.n_episodes, log.n_features), bool)
    for h in range(data.horizon):
        used |= (features[:, h][taken[:, h]] != 0) & data.present[:, h, None]
    by_feature = used.sum(axis=0)
    rare = np.flatnonzero(by_feature <= few)
    for h in range(data.horizon if len(rare) else 0):
        counts = np.where(features[:, h][:, :, rare] != 0, by_feature[rare], log.n_episodes)
        evidence[:, h] = np.minimum(evidence[:, h], counts.min(axis=2))
    return evidence


def strange_starts(data: Regressions) -> Mask:
    """Given start states with a new label, or further from the log's than those are apart."""
    from sklearn.neighbors import NearestNeighbors

    start, logged = data.log.start, data.states[0]
    assert start is not None
    if not isinstance(start, TableStates) or not isinstance(logged, TableStates):
        return np.zeros(start.shape[0], bool)
    rows = logged.by_row(np.arange(len(logged.values)))[data.kept]
    distinct, visits = np.unique(rows, return_counts=True)
    finder = NearestNeighbors().fit(logged.values[distinct])
    lone = distinct[visits == 1][:_MOST_STATES]
    reach = 0.0
    if len(distinct) > 1 and len(lone) > 0.05 * len(rows):
        reach = 1.5 * float(np.quantile(finder.kneighbors(logged.values[lone], 2)[0][:, 1], 0.95))
    strange: Mask = start.by_row(finder.kneighbors(start.values, 1)[0][:, 0]) > reach + 1e-5
    if isinstance(encoder := data.log.encoder, TableEncoder) and start.frame is not None:
        for transform in encoder.transforms:
            if isinstance(transform, Indicators):
                strange |= start.by_row(transform.unseen(read_table(start.frame())))
    return strange
