"""Every command, in the order that `--help` lists them, and where its function lives."""

from collections.abc import Callable
from importlib import import_module

from pessopt.commands.base import Output

# The function is the command's name with "_" for " ", in this module of `pessopt.commands`.
MODULES: dict[str, str] = {
    "learn": "learn",
    "evaluate": "evaluate",
    # REGISTER BELOW
    "diagnose": "diagnose",
    "generate": "generate",
    "average": "average",
    "regress": "regress",
    "critic": "critic",
    "act": "act",
}


def command(name: str) -> Callable[..., Output]:
    module = import_module(f"pessopt.commands.{MODULES[name]}")
    function: Callable[..., Output] = getattr(module, name.replace(" ", "_"))
    return function
