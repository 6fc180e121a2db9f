"""The sizes past which no model is built."""

from pessopt.errors import require

MAX_COEFFICIENTS = 2_000_000
MAX_HULL_VARIABLES = 50_000
MAX_PATTERNS = 2_000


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


def require_few_patterns(patterns: int) -> None:
    require(
        patterns <= MAX_PATTERNS,
        f"the exact model would hold {patterns:,} patterns, over the limit of {MAX_PATTERNS:,}; "
        "use `solver='search'`, a smaller `alpha` or `coupling='anchored'`",
    )
