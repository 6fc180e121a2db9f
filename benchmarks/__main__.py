"""Run us and the peers side by side: `python -m benchmarks [SUITE ...] [--quick] [--seed N]`."""

import argparse
import secrets
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Comparison, geometric_mean


def line(row: Comparison) -> str:
    def cost(seconds: float, megabytes: float | None) -> str:
        return f"{seconds:.3g} s" + ("" if megabytes is None else f", {megabytes:.0f} MB")

    parts = [row.work, row.case, f"pessopt {cost(row.seconds, row.megabytes)}"]
    if row.peer_seconds is not None:
        mark = " (time-out)" if row.peer_timed_out else ""
        parts += [f"{row.peer} {cost(row.peer_seconds, row.peer_megabytes)}{mark}"]
        parts += [f"{row.ratio:,.2f}x"]
    return " | ".join(filter(None, [*parts, row.note, "" if row.agree else "ANSWERS DIFFER"]))


def main() -> int:
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    known = [file.stem for file in files if "\ndef suite(" in file.read_text(encoding="utf-8")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(known)}; default: all")
    parser.add_argument("--quick", action="store_true", help="small cases and short limits")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    flags = parser.parse_args()
    if unknown := set(flags.suites) - set(known):
        parser.error(f"no suite {', '.join(unknown)}; choose from {', '.join(known)}")
    print(f"seed {flags.seed}")
    rows: list[Comparison] = []
    for name in flags.suites or known:
        for row in import_module(f"benchmarks.{name}").suite(flags.quick, flags.seed):
            rows.append(row)
            print(line(row), flush=True)
    groups = defaultdict(list)
    for row in rows:
        if row.ratio is not None:
            groups[row.work, row.peer].append(row)
    for (work, peer), group in groups.items():
        ratios = [row.ratio for row in group]
        print(
            f"{work} against {peer}: {geometric_mean(ratios):,.2f}x in geometric mean, "
            f"least {min(ratios):,.2f}x, {len(group)} cases, "
            f"{sum(row.peer_timed_out for row in group)} time-outs"
        )
    return 0 if all(row.agree for row in rows) else 1


sys.exit(main())
