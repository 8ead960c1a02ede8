"""Opens the engines that a workload is timed on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from ..settings import Settings
from .agents import Agents, Layout
from .embedded import DuckDb, Hyper
from .engine import Engine
from .servers import Gridiron, Postgres

PEERS: dict[str, Callable[[Settings], Engine]] = {
    "duckdb": lambda _: DuckDb(),
    "duckdb-on-disk": lambda settings: DuckDb(settings.directory),
    "hyper": lambda settings: Hyper(settings.directory),
    "postgres": lambda _: Postgres(),
}


def gridiron_name(size: int) -> str:
    return f"Gridiron on {size}"


def open_gridiron(settings: Settings, layout: Layout) -> Gridiron:
    return Gridiron(gridiron_name(layout.data_nodes), Agents(settings, layout))


def each_engine(settings: Settings, applicable_peers: Sequence[str]) -> Iterator[Engine]:
    """One at a time, so that each has the machine to itself."""
    for size in settings.cluster_sizes:
        with closing(open_gridiron(settings, Layout(size))) as gridiron:
            yield gridiron
    for peer in applicable_peers:
        if peer in settings.peers:
            with closing(PEERS[peer](settings)) as engine:
                yield engine
