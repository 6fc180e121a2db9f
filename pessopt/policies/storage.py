"""Loading saved policies."""

import json
from importlib import import_module
from pathlib import Path

from pessopt.errors import InputError, require
from pessopt.files import FilePath
from pessopt.policies.base import FORMAT, VERSION, Policy

# Each kind's module and class, whose `from_json` restores it.
_KINDS = {
    "log-linear": ("log_linear", "LogLinearPolicy"),
    "mixture": ("log_linear", "MixturePolicy"),
    "stationary": ("stationary", "StationaryPolicy"),
    "greedy": ("greedy", "GreedyPolicy"),
}


def load_policy(path: FilePath) -> Policy:
    """Restore a policy that `Policy.save` or `out` wrote."""
    remedy = "give a file that learn or average wrote"
    try:
        saved = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}); {remedy}") from error
    is_policy = isinstance(saved, dict) and saved.get("format") == FORMAT
    require(is_policy, f"{path} is not a saved policy; {remedy}")
    require(
        saved.get("version") in range(1, VERSION + 1) and str(saved.get("kind")) in _KINDS,
        f"{path} is a {saved.get('kind')} policy of format version {saved.get('version')}, "
        "which this release cannot read; upgrade pessopt",
    )
    module, name = _KINDS[saved["kind"]]
    try:
        policy: Policy = getattr(import_module(f"pessopt.policies.{module}"), name).from_json(saved)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r}); {remedy}") from error
    return policy
