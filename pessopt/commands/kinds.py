"""What `compare`, `export` and `verify` share: each takes the flags of the command it names."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pessopt.commands.base import keywords_of
from pessopt.commands.registry import MODULES, command
from pessopt.commands.solving import solver_options
from pessopt.errors import require_choice

if TYPE_CHECKING:
    from pessopt.solvers.options import Options


def run_kind(group: str, kind: str, data: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    kinds = [name.split()[1] for name in MODULES if name.startswith(f"{group} ")]
    require_choice(f"the kind of {group}", kind, kinds)
    return command(f"{group} {kind}")(*data, **keywords)


def options_of(keywords: dict[str, Any]) -> Options:
    """Remove the solver's flags from `keywords`. The oracle stays, as the problem reads it too."""
    options = solver_options(**keywords_of(solver_options, keywords))
    return replace(options, oracle=keywords.get("oracle", "srle2"))
