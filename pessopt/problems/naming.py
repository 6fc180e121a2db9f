"""Finding a regression's features from the names or positions that a user gives."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral

from pessopt.errors import InputError, require

Column = str | int


class FeatureFinder:
    """`sources` names the table's column behind each feature; a text column has several."""

    def __init__(self, names: Sequence[str], sources: Sequence[str], is_array: bool) -> None:
        self._names, self._sources, self._is_array = names, sources, is_array

    @cached_property
    def by_source(self) -> dict[str, list[int]]:
        features = defaultdict(list)
        for j, source in enumerate(self._sources):
            features[source].append(j)
        return dict(features)

    @cached_property
    def _known(self) -> dict[str, list[int]]:
        exact = {name: [j] for j, name in enumerate(self._names)} | self.by_source
        return {name.casefold(): found for name, found in exact.items()} | exact

    def features(self, columns: Column | Iterable[Column], keyword: str) -> tuple[int, ...]:
        listed = [columns] if isinstance(columns, str | int | Integral) else columns
        return tuple(j for column in listed for j in self._find(column, keyword))

    def groups(self, groups: Iterable[Column | Iterable[Column]]) -> tuple[tuple[int, ...], ...]:
        """A group is a list of columns, or their names joined by +."""
        found = []
        for group in [groups] if isinstance(groups, str) else groups:
            joined = isinstance(group, str) and group not in self._known
            found.append(self.features(str(group).split("+") if joined else group, "groups"))
            require(
                len(found[-1]) > 1 or not isinstance(group, str | Integral),
                f"`groups` has {group!r} alone; join a group's columns with +, or list each group",
            )
        return tuple(found)

    def _find(self, column: object, keyword: str) -> list[int]:
        name = str(column)
        if isinstance(column, Integral) and name not in self._known:
            if self._is_array:
                name = f"x{column}"
            elif 0 <= int(column) < len(self.by_source):
                name = list(self.by_source)[int(column)]
        if found := self._known.get(name) or self._known.get(name.strip().casefold()):
            return found
        shown = ", ".join(list(self.by_source)[:12]) + ", ..." * (len(self.by_source) > 12)
        raise InputError(f"`{keyword}` names {column!r}, which is no feature; choose from {shown}")
