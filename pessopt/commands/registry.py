"""Every command, in the order that --help lists them, and where its function lives."""

from collections.abc import Callable
from importlib import import_module

from pessopt.commands.base import Output

# The function is the command's name with "_" for " ", in this module of `pessopt.commands`.
MODULES: dict[str, str] = {
    "demo": "demo",
    "learn": "learn",
    "act": "act",
    "evaluate": "evaluate",
    "average": "average",
    "regress": "regress",
    "critic": "critic",
    "compare critic": "compare",
    "compare regress": "compare",
    "export critic": "export",
    "export regress": "export",
    "export average": "export",
    "export bonus": "export",
    "export uniform": "export",
    "verify critic": "verify",
    "verify regress": "verify",
    "generate": "generate",
    "diagnose": "diagnose",
    "sweep": "sweep",
}


def command(name: str) -> Callable[..., Output]:
    module = import_module(f"pessopt.commands.{MODULES[name]}")
    function: Callable[..., Output] = getattr(module, name.replace(" ", "_"))
    return function
