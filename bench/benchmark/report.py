"""The table of figures, ratios and targets."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .engines.choice import gridiron_name
from .measure import Series
from .settings import Settings


@dataclass(frozen=True)
class Row:
    what: str
    nodes: int
    figure: str
    first: str
    peers: dict[str, str] = field(default_factory=dict)
    target: str = ""
    is_met: bool | None = None


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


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


def print_report(settings: Settings, rows: list[Row]) -> None:
    peers = list(dict.fromkeys(name for row in rows for name in row.peers))
    verdicts = {True: ": met", False: ": MISSED", None: ""}
    table = [["What", "Nodes", "Gridiron", "First run", *peers, "Target"]]
    for row in rows:
        peer_cells = [row.peers.get(name, "") for name in peers]
        table.append([row.what, str(row.nodes), row.figure, row.first, *peer_cells, row.target + verdicts[row.is_met]])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    cores = len(os.sched_getaffinity(0))
    print(f"\n{cores} cores; {settings.sale_rows:,} rows in sale; TPC-H at scale {settings.tpch_scale:g}.")
    print(f'Medians of {settings.runs} runs after a first. "2x" means that Gridiron is twice as fast as that peer.\n')
    for cells in table:
        print("| " + " | ".join(map(str.ljust, cells, widths)) + " |")
