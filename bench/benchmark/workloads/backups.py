"""What a backup costs three nodes: in memory, which should be nothing, and in the speed of loads and inserts."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing

from .. import data_files
from ..clients import errors, rate, running
from ..engines.agents import Layout
from ..engines.choice import open_gridiron
from ..measure import Series, compare_answers, progress
from ..report import Row, error_row, mebibytes, millions_of_rows, per_second
from ..settings import Settings
from . import retail
from .writers import Writers

NODES = 3
MOST_MEMORY_RATIO = 1.1
INSERT_SECONDS = 1.5
IDLE_SECONDS = 1.0

PROCESSES = "resident data: the agents' memory over idle"
PAGE_CACHE = "resident data: the data files in the page cache"
LOAD = "load with one backup"
INSERTS = "single-row inserts with one backup"

Figures = dict[str, Series]


def costs(settings: Settings) -> Iterator[Row]:
    with_one: Figures = defaultdict(Series.without_warm_up)
    with_none: Figures = defaultdict(Series.without_warm_up)
    client_errors: list[str] = []
    for _ in range(settings.long_runs):
        client_errors += measure(settings, False, with_none) + measure(settings, True, with_one)
    compare_answers("backups", {"no backup": with_none[LOAD], "one backup": with_one[LOAD]})

    def row(what: str, show: Callable[[float], str], is_condition: bool = False) -> Row:
        one, none = with_one[what], with_none[what]
        ratio = one.median / none.median
        return Row(
            what,
            NODES,
            show(one.median),
            show(one.first),
            baseline=f"no backup: {show(none.median)} ({ratio:.0%})",
            target=f"at most {MOST_MEMORY_RATIO:.0%}" if is_condition else "",
            is_met=ratio <= MOST_MEMORY_RATIO if is_condition else None,
            is_condition=is_condition,
        )

    yield row(PROCESSES, mebibytes, is_condition=True)
    yield row(PAGE_CACHE, mebibytes, is_condition=True)
    yield row(LOAD, millions_of_rows)
    yield row(INSERTS, per_second)
    yield error_row("writers' errors with no failure", NODES, client_errors)


def measure(settings: Settings, has_backups: bool, figures: Figures) -> list[str]:
    """One run, on a cluster of its own. Returns the errors that the writers saw."""
    progress(f"backups: {'one' if has_backups else 'none'}")
    sales = retail.sale_file(settings, settings.sale_rows)
    with closing(open_gridiron(settings, Layout(NODES, has_backups=has_backups))) as gridiron:
        agents = gridiron.agents
        idle_bytes = agents.memory_bytes("Pss")
        retail.load_dimensions(gridiron, settings)
        gridiron.create_tables(retail.SALE_SCHEMA)
        started = time.perf_counter()
        gridiron.load("sale", sales)
        figures[LOAD].figures.append(settings.sale_rows / (time.perf_counter() - started))
        figures[LOAD].answers.append(gridiron.query(retail.CONTENTS))

        files = data_files.once_settled([agents.data_directory(name) for name in agents.addresses])
        retail.scan_all(agents)
        time.sleep(IDLE_SECONDS)
        figures[PROCESSES].figures.append(agents.memory_bytes("Pss") - idle_bytes)
        figures[PAGE_CACHE].figures.append(data_files.cached_bytes(files))

        writers = Writers(agents, settings.sale_rows)
        clients = writers.busy_clients(list(agents.addresses))
        with running(clients):
            started = time.time()
            time.sleep(INSERT_SECONDS)
        figures[INSERTS].figures.append(rate(clients, started, started + INSERT_SECONDS))
        writers.check()
        return errors(clients)
