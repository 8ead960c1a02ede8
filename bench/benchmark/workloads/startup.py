"""How soon one agent answers, empty and after a restart, and how much memory it idles in."""

import signal
import time
from collections.abc import Iterator
from contextlib import closing

from ..engines.agents import Agents, Layout
from ..engines.choice import open_gridiron
from ..engines.engine import Rows
from ..measure import Series, WrongAnswerError, progress
from ..report import Row, duration, mebibytes
from ..settings import Settings
from . import retail

START_TARGET_SECONDS = 0.3
RESTART_TARGET_SECONDS = 1.0
IDLE_TARGET_BYTES = 80 * 2**20
IDLE_SECONDS = 3

STOPS = {"SIGTERM": signal.SIGTERM, "kill -9": signal.SIGKILL}


def start_and_ask(agents: Agents, sql: str) -> Rows:
    agents.start()
    connection, rows = agents.first_answer(sql)
    connection.close()
    return rows


def timed_row(what: str, series: Series, target: str, limit_seconds: float) -> Row:
    is_met = series.median <= limit_seconds
    return Row(what, 1, duration(series.median), duration(series.first), target=target, is_met=is_met)


def empty_agent(settings: Settings) -> Iterator[Row]:
    progress("start")
    starts, memory = Series(), Series()
    for _ in range(1 + settings.runs):
        with closing(Agents(settings, Layout(1))) as agents:
            starts.time(start_and_ask, agents, "SELECT 1")
            time.sleep(IDLE_SECONDS)
            memory.figures.append(agents.memory_bytes("Rss"))
    if any(answer != [(1,)] for answer in starts.answers):
        raise WrongAnswerError(f"SELECT 1 gave {starts.answers}")
    yield timed_row("empty agent: start to first answer", starts, f"{START_TARGET_SECONDS} s", START_TARGET_SECONDS)
    yield Row(
        "empty agent: idle memory",
        1,
        mebibytes(memory.median),
        mebibytes(memory.first),
        target=mebibytes(IDLE_TARGET_BYTES),
        is_met=memory.median <= IDLE_TARGET_BYTES,
    )


def restart(settings: Settings) -> Iterator[Row]:
    tenth, full = time_restarts(settings, max(1, settings.sale_rows // 10)), time_restarts(settings, settings.sale_rows)
    for stop in STOPS:
        what = f"restart after {stop} to first key lookup"
        yield timed_row(f"{what}, a tenth of the rows", tenth[stop], "1 s", RESTART_TARGET_SECONDS)
        # "No longer" is judged against the slowest run, since two medians of the same thing differ too.
        limit = min(RESTART_TARGET_SECONDS, max(tenth[stop].figures[1:]))
        yield timed_row(what, full[stop], "1 s, and no longer than a tenth", limit)


def time_restarts(settings: Settings, rows: int) -> dict[str, Series]:
    progress(f"restart: {rows:,} rows")
    results = {stop: Series() for stop in STOPS}
    with closing(open_gridiron(settings, Layout(1))) as gridiron:
        retail.load_all(gridiron, settings, rows)
        lookup = f"SELECT * FROM sale WHERE id = {rows // 2 + 1}"
        expected = gridiron.query(lookup)
        # The crashes come first, so that no clean stop has tidied up after the load.
        for stop in reversed(STOPS):
            for _ in range(1 + settings.runs):
                gridiron.agents.stop(STOPS[stop])
                results[stop].time(start_and_ask, gridiron.agents, lookup)
            if len(expected) != 1 or any(answer != expected for answer in results[stop].answers):
                raise WrongAnswerError(f"{lookup} gave {expected}, and after {stop} {results[stop].answers}")
    return results
