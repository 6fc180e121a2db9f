"""What `compare`, `export` and `verify` share: each takes the flags of the command it names."""

from __future__ import annotations

from typing import Any

from pessopt.commands.registry import MODULES, command
from pessopt.errors import require_choice


def run_kind(group: str, kind: str, data: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    kinds = [name.split()[1] for name in MODULES if name.startswith(f"{group} ")]
    require_choice(f"the kind of {group}", kind, kinds)
    return command(f"{group} {kind}")(*data, **keywords)
