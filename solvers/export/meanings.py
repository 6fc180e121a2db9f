"""Which feature, episode or state each index of our models stands for."""

from collections.abc import Sequence
from typing import Any

from pessopt.logs.transitions import TransitionLog
from pessopt.problems.labels import Labels
from pessopt.solvers.export.names import Facts, Meanings, Role


def regression_meanings(labels: Labels, rows: int) -> Meanings:
    def row(_: Any, i: int) -> Facts:
        """Past the last row come those into which the others were pooled."""
        return {"row": labels.row(i), "position": labels.position(i)} if i < rows else {}

    return {
        **_sparse_vector("w", labels),
        "shift_on": Role(row, "trim"),
        "shift_x": Role(row, "shift"),
        **dict.fromkeys(["shift_*", "residual", "fit", "kept", "*_kept*", "*_trimmed*"], Role(row)),
        "ridge_*": _feature(labels),
    }


def critic_meanings(labels: Labels) -> Meanings:
    def pattern(chosen: Any, p: int) -> Facts:
        candidate = chosen.parent_block().pattern[p]
        return pattern_facts(labels, candidate.support, candidate.trimmed)

    return {
        "step": Role(lambda _, h: {"step": h}),
        **_sparse_vector("w", labels),
        "chosen": Role(pattern, "pattern"),
        **dict.fromkeys(["centre", "anchor", "near", "far", "when_*"], _feature(labels)),
    }


def pattern_facts(labels: Labels, support: Sequence[int], trimmed: Sequence[int]) -> Facts:
    return {
        "features": [labels.feature(j) for j in support],
        "trimmed": [labels.position(i) for i in trimmed],
        "episodes": [labels.row(i) for i in trimmed],
    }


def bonus_meanings(labels: Labels) -> Meanings:
    both = Role(lambda _, *pair: {"features": [labels.feature(j) for j in pair]})
    return {**_sparse_vector("v", labels), "both": both}


def uniform_meanings(labels: Labels) -> Meanings:
    def place(_: Any, h: int, j: int) -> Facts:
        return {"step": h, "feature": labels.feature(j)}

    others = ["size", "move", "above", "below", "up", "down"]
    return {"w": Role(place, "weight"), **dict.fromkeys(others, Role(place))}


def average_meanings(log: TransitionLog) -> Meanings:
    counts = log.counts

    def state(_: Any, s: int) -> Facts:
        return {"state": str(log.states[s])}

    def pair(_: Any, i: int) -> Facts:
        return state(_, counts.state[i]) | {"action": str(log.actions[counts.action[i]])}

    def transition(_: Any, e: int) -> Facts:
        successor = str(log.states[counts.successor[e]])
        return pair(_, counts.pair_of_entry[e]) | {"next_state": successor}

    return {
        **dict.fromkeys(["h", "floor", "one_option", "floor_backup"], Role(state)),
        **dict.fromkeys(["chosen", "t", "b", "mean", "clipped_backup", "*_penalty"], Role(pair)),
        **dict.fromkeys(["in_u", "w", "deviation"], Role(transition)),
    }


def _feature(labels: Labels, alias: str | None = None) -> Role:
    return Role(lambda _, j: {"feature": labels.feature(j)}, alias)


def _sparse_vector(name: str, labels: Labels) -> Meanings:
    return {
        f"{name}_x": _feature(labels, "weight"),
        f"{name}_on": _feature(labels, "use"),
        f"{name}_*": _feature(labels),
    }
