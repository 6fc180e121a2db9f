"""Learn policies from sparse, poisoned logs, with proved estimators and critics."""

from importlib import import_module
from typing import Any

from pessopt.commands.registry import MODULES

# Names load on first use, so that the command line starts without NumPy.
_HOMES = {
    **{name.split()[0]: f"commands.{module}" for name, module in MODULES.items()},
    "InputError": "errors",
    "Log": "logs.log",
    "read_log": "logs.reading",
    "load_policy": "policies.storage",
    "model": "commands.modelling",
    "solve": "commands.modelling",
    "load_mdp": "instances.storage",
    "feature_array": "logs.encoders",
    "write_archive": "logs.archives",
    "SparseRobustRegressor": "estimators.regressor",
    "SparseRobustRegressorCV": "estimators.selection",
    "trimmed_scorer": "estimators.selection",
    "regression_path": "estimators.path",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pessopt' has no attribute {name!r}")
    return getattr(import_module(f"pessopt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
