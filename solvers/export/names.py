"""Names that every solver's reader takes, and what each of them stands for."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap

Facts = dict[str, Any]

_LONGEST_LABEL, _LONGEST_NAME = 40, 88  # CBC stops at 100, and writers add to a name
_NUMBER_LIKE = re.compile(r"[^a-z]|e[0-9_]|inf|nan", re.IGNORECASE)
_NAMED = (pyo.Var, pyo.Objective, pyo.Constraint, pyo.SOSConstraint)


@dataclass(frozen=True)
class Role:
    """`facts(component, *index)` says what an index stands for. Its texts join the name."""

    facts: Callable[..., Facts]
    alias: str | None = None


# By the pattern of a component's name, joined to those of the unindexed blocks around it: "w_on".
Meanings = Mapping[str, Role]


@dataclass(frozen=True)
class Entry:
    name: str
    facts: Facts


def entries_of(model: pyo.Block, meanings: Meanings) -> ComponentMap:
    """An `Entry` for each variable, objective and constraint. No two names are alike."""
    entries, taken = ComponentMap(), {"ONE_VAR_CONSTANT"}  # the writers' own variable
    roles: dict[str, Role | None] = {}
    for kind in _NAMED:
        for component in model.component_data_objects(kind):
            words: list[object] = []
            facts: Facts = {}
            for stem, part, index in _segments(component):
                if stem not in roles:
                    roles[stem] = next(
                        (r for k, r in meanings.items() if fnmatchcase(stem, k)), None
                    )
                role = roles[stem] if index else None
                known = role.facts(part, *index) if role else {}
                facts |= {"role": (role and role.alias) or stem, **known}
                words += [facts["role"], *index, *(v for v in known.values() if isinstance(v, str))]
            name = safe = safe_name(words)
            copies = 1
            while name in taken:
                copies += 1
                name = f"{safe}__{copies}"
            taken.add(name)
            entries[component] = Entry(name, facts)
    return entries


def _segments(component: Any) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """(stem, part, index) for each indexed block from the model down, and for the component."""
    path = [component]
    while path[-1].parent_block().parent_block() is not None:
        path.append(path[-1].parent_block())
    stem = []
    for part in reversed(path):
        stem.append(part.parent_component().local_name)
        index = part.index()
        if index is not None or part is component:
            whole = index if isinstance(index, tuple) else (index,)
            yield "_".join(stem), part, () if index is None else whole
            stem = []


def safe_name(words: Sequence[object]) -> str:
    """Letters, digits and at least one underscore, which no keyword of any format has."""
    plain = (unicodedata.normalize("NFKD", str(word)).encode("ascii", "ignore") for word in words)
    pieces = (
        "_".join(re.findall("[A-Za-z0-9]+", word.decode()))[:_LONGEST_LABEL] for word in plain
    )
    name = "_".join(filter(None, pieces))[:_LONGEST_NAME]
    if not name or _NUMBER_LIKE.match(name):
        name = f"v_{name}"
    return name if "_" in name else f"{name}_"
