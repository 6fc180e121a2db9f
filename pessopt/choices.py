"""The words that keywords take, as types, so that editors complete them and mypy checks them."""

from typing import Literal

OracleName = Literal["srle2", "srle1", "srle3"]
Coupling = Literal["anchored", "exact"]
PresetName = Literal["calibrated", "paper"]
Algorithm = Literal["actor-critic", "lsvi"]
BonusName = Literal["sparse", "tight"]
_WithRelaxation = Literal["big-m", "tight", "perspective", "hull", "conic", "sdp", "rank-one"]
FormulationName = Literal["presolved", "sos1", "indicator", "enumerated", _WithRelaxation]
RelaxationName = Literal["l1", _WithRelaxation]
AttackName = Literal[
    "none", "flipped", "gross", "lure", "actions", "transitions", "thin", "leverage", "decoy"
]
# Any installed Pyomo solver can be named too.
SolverName = Literal["auto", "search", "heuristic", "scip", "highs", "ortools"] | str
