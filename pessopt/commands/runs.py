"""What the results of `sweep` and `benchmark` share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pessopt.commands.base import Output, text_table


@dataclass(frozen=True, eq=False)
class RunsOutput(Output):
    planned: int
    finished: int
    resumed: int  # of the finished runs, those found in the folder
    interrupted: bool

    @property
    def answered(self) -> bool:
        return not self.interrupted

    def _summary(
        self, groups: Sequence[Mapping[Any, Any]], refusals: Iterable[str], *files: str | None
    ) -> str:
        rows = [[_short(value) for value in group.values()] for group in groups]
        lines = [text_table([list(groups[0]), *rows]), ""] if rows else []
        lines.append(f"{self.finished} of {self.planned} runs finished, {self.resumed} earlier")
        lines += refusals
        if any(files):
            lines.append(f"wrote {', '.join(filter(None, files))}")
        if self.interrupted:
            lines.append("interrupted; the same command resumes")
        return "\n".join(lines)


def _short(value: object) -> object:
    if not isinstance(value, float):
        return value
    return None if math.isnan(value) else float(f"{value:.3g}")
