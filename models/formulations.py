"""The formulations' names, and the size past which no model is built."""

from pessopt.errors import require

DEFAULT = "presolved"
CRITIC_FORMULATIONS = (DEFAULT, "big-m", "tight", "sos1", "indicator", "perspective", "hull")
FORMULATIONS = (*CRITIC_FORMULATIONS, "conic")
WITHOUT_BOUNDS = ("sos1", "indicator")

MAX_COEFFICIENTS = 2_000_000
MAX_HULL_VARIABLES = 50_000


def require_buildable(coefficients: int) -> None:
    require(
        coefficients <= MAX_COEFFICIENTS,
        f"the model would hold {coefficients:,} coefficients, over the limit of "
        f"{MAX_COEFFICIENTS:,}; use `solver='search'` or `solver='heuristic'`",
    )


def require_small_hull(variables: int) -> None:
    require(
        variables <= MAX_HULL_VARIABLES,
        f"the hull over supports would need more than the limit of {MAX_HULL_VARIABLES:,} "
        "variables; use `formulation='perspective'`",
    )
