"""Every command, in the order that `--help` lists them, and where its function lives."""

from collections.abc import Callable
from importlib import import_module

from pessopt.commands.base import Output

# The function is the command's name with "_" for " ", in this module of `pessopt.commands`.
MODULES: dict[str, str] = {
    "learn": "learn",
    "evaluate": "evaluate",
    "demo": "demo",
    # REGISTER BELOW
    "diagnose": "diagnose",
    "generate": "generate",
    "sweep": "sweep",
    "average": "average",
    "regress": "regress",
    "critic": "critic",
    "act": "act",
    "compare critic": "compare",
    "compare regress": "compare",
    "export critic": "export",
    "export regress": "export",
    "export average": "export",
    "export bonus": "export",
    "export uniform": "export",
    "verify critic": "verify",
    "verify regress": "verify",
}


def command(name: str) -> Callable[..., Output]:
    module = import_module(f"pessopt.commands.{MODULES[name]}")
    function: Callable[..., Output] = getattr(module, name.replace(" ", "_"))
    return function
