"""The words that keywords take, as types, so that editors complete them and mypy checks them."""

from typing import Literal

OracleName = Literal["srle2", "srle1", "srle3"]
Coupling = Literal["anchored", "exact"]
PresetName = Literal["calibrated", "paper"]
Algorithm = Literal["actor-critic", "lsvi"]
BonusName = Literal["sparse", "tight"]
FormulationName = Literal[
    "presolved",
    "big-m",
    "tight",
    "sos1",
    "indicator",
    "perspective",
    "hull",
    "conic",
    "sdp",
    "rank-one",
    "enumerated",
]
RelaxationName = Literal["l1", "big-m", "tight", "perspective", "hull", "conic", "sdp", "rank-one"]
AttackName = Literal[
    "none", "flipped", "gross", "lure", "actions", "transitions", "thin", "leverage", "decoy"
]
# Any installed Pyomo solver can be named too.
SolverName = Literal["auto", "search", "heuristic", "scip", "highs", "ortools"] | str
