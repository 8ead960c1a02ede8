"""The table of figures, ratios and targets."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .engines.choice import gridiron_name
from .measure import Series, progress
from .settings import Settings

MOST_ERRORS_SHOWN = 10


@dataclass(frozen=True)
class Row:
    what: str
    nodes: int
    figure: str
    first: str = ""
    peers: dict[str, str] = field(default_factory=dict)
    target: str = ""
    is_met: bool | None = None
    baseline: str = ""
    is_condition: bool = False


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:.0f} MiB"


def millions_of_rows(rate: float) -> str:
    return f"{rate / 1e6:.2f} M rows/s"


def per_second(rate: float) -> str:
    return f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.1f}/s"


def error_row(what: str, nodes: int, errors: list[str]) -> Row:
    for error, times in Counter(errors).most_common(MOST_ERRORS_SHOWN):
        progress(f"a client's error ({times} like it): {error}")
    return Row(what, nodes, str(len(errors)), target="none", is_met=not errors)


def compared_rows(
    settings: Settings,
    what: str,
    results: dict[str, Series],
    one_node_target: tuple[float, str] | None = None,
    show: Callable[[float], str] = duration,
) -> Iterator[Row]:
    """A row for each cluster size. The target is a least ratio of speeds, and the peer that it refers to."""
    own_names = [gridiron_name(size) for size in settings.cluster_sizes]
    peers = {name: series.median for name, series in results.items() if name not in own_names}
    for size, own_name in zip(settings.cluster_sizes, own_names, strict=True):
        own = results[own_name]
        cells = {name: f"{show(median)} ({median / own.median:.2f}x)" for name, median in peers.items()}
        target, is_met = "", None
        if one_node_target and size == 1:
            ratio, peer = one_node_target
            target, is_met = f"{ratio:g}x {peer}", peers[peer] / own.median >= ratio if peer in peers else None
        yield Row(what, size, show(own.median), show(own.first), cells, target, is_met)


def table(rows: list[Row]) -> Iterator[str]:
    verdicts = {True: ": met", False: ": MISSED", None: ""}
    peers = dict.fromkeys(name for row in rows for name in row.peers)
    columns = [
        ["What", *(row.what for row in rows)],
        ["Nodes", *(str(row.nodes) for row in rows)],
        ["Gridiron", *(row.figure for row in rows)],
        ["First run", *(row.first for row in rows)],
        *([name, *(row.peers.get(name, "") for row in rows)] for name in peers),
        ["Compared with", *(row.baseline for row in rows)],
        ["Target", *(row.target + verdicts[row.is_met] for row in rows)],
    ]
    padded = []
    for heading, *cells in columns:
        if any(cells):
            width = max(map(len, [heading, *cells]))
            padded.append([heading.ljust(width), "-" * width, *(cell.ljust(width) for cell in cells)])
    return ("| " + " | ".join(line) + " |" for line in zip(*padded, strict=True))


def print_report(settings: Settings, rows: list[Row]) -> None:
    cores = len(os.sched_getaffinity(0))
    print(f"\n{cores} cores; {settings.sale_rows:,} rows in sale; TPC-H at scale {settings.tpch_scale:g}.")
    print(f'Medians of up to {settings.runs} runs. "2x" means that Gridiron is twice as fast as the other.\n')
    print(*table(rows), "", sep="\n")
    for row in rows:
        if row.is_condition:
            verdict = "Condition met" if row.is_met else "CONDITION NOT MET"
            print(
                f"{verdict}: {row.what} is {'; '.join(filter(None, [row.figure, row.baseline]))}; limit: {row.target}."
            )
