"""How fast one node's shards reach a spare, and how much of their throughput clients keep meanwhile."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import psycopg

from .. import data_files
from ..clients import Client, errors, rate, running, wait_until
from ..engines.agents import Agents, Layout, connect
from ..engines.choice import open_gridiron
from ..measure import Series, compare_answers, progress
from ..report import Row, duration, error_row, mebibytes, per_second
from ..settings import Settings
from . import grid, retail
from .writers import Writers

LAYOUT = Layout(data_nodes=3, spares=1)
NODES = LAYOUT.data_nodes + LAYOUT.spares
LEAST_SPEED_RATIO = 0.5
LEAST_THROUGHPUT_RATIO = 0.5
BEFORE_SECONDS = 1.5

# These keep their shards, and n3 and n4 take turns as the spare.
STAYING = ["n1", "n2"]


@dataclass(frozen=True)
class Move:
    began: float
    ended: float


def moves(settings: Settings) -> Iterator[Row]:
    with closing(open_gridiron(settings, LAYOUT)) as gridiron:
        agents = gridiron.agents
        retail.load_all(gridiron, settings, settings.sale_rows)
        data_files.once_settled([agents.data_directory(name) for name in agents.addresses])
        yield idle_row(settings, agents, "after a crash", crash, 1)
        yield idle_row(settings, agents, "by a drain", drain, settings.long_runs)

        client_errors: list[str] = []
        answers = Series()

        def query(connection: psycopg.Connection) -> None:
            answers.answers.append(connection.execute(grid.QUERIES["by day"].encode()).fetchall())

        yield busy_row(settings, agents, "by day", lambda: [Client(agents.url(), query)], client_errors)
        first = Series(answers=answers.answers[:1] * len(answers.answers))
        compare_answers("by day", {"the first query": first, "one during the moves": answers})

        writers = Writers(agents, settings.sale_rows)
        yield busy_row(settings, agents, "single-row inserts", lambda: writers.busy_clients(STAYING), client_errors)
        writers.check()
        yield error_row("clients' errors in all moves", NODES, client_errors)


def idle_row(settings: Settings, agents: Agents, how: str, move: Callable[[Agents, str], Move], runs: int) -> Row:
    progress(f"moves: {how}")
    series = Series.without_warm_up()
    for _ in range(runs):
        leaver, spare = prepare(agents)
        moved = move(agents, leaver)
        series.figures.append(moved.ended - moved.began)
    files = data_files.of_partitioned_shards(data_files.once_settled([agents.data_directory(spare)]))
    size = mebibytes(sum(path.stat().st_size for path in files))
    copying = data_files.time_copying(files, settings.directory / "copy", settings.long_runs)
    ratio = copying.median / series.median
    return Row(
        f"moving {size} to a spare {how}, idle",
        NODES,
        duration(series.median),
        duration(series.first),
        baseline=f"cp and sync: {duration(copying.median)} ({ratio:.2f}x)",
        target=f"{LEAST_SPEED_RATIO:g}x",
        is_met=ratio >= LEAST_SPEED_RATIO,
    )


def busy_row(
    settings: Settings, agents: Agents, what: str, new_clients: Callable[[], list[Client]], client_errors: list[str]
) -> Row:
    progress(f"moves: under {what}")
    before, during, lengths = (Series.without_warm_up() for _ in range(3))
    for _ in range(settings.long_runs):
        leaver, _ = prepare(agents)
        with running(clients := new_clients()):
            started = time.time()
            time.sleep(BEFORE_SECONDS)
            moved = drain(agents, leaver)
        before.figures.append(rate(clients, started, started + BEFORE_SECONDS))
        during.figures.append(rate(clients, moved.began, moved.ended))
        lengths.figures.append(moved.ended - moved.began)
        client_errors += [f"{what}: {error}" for error in errors(clients)]
    ratio = during.median / before.median
    return Row(
        f"{what} during a drain of {duration(lengths.median)}",
        NODES,
        per_second(during.median),
        per_second(during.first),
        baseline=f"before it: {per_second(before.median)} ({ratio:.0%})",
        target=f"at least {LEAST_THROUGHPUT_RATIO:.0%}",
        is_met=ratio >= LEAST_THROUGHPUT_RATIO,
    )


def prepare(agents: Agents) -> tuple[str, str]:
    """Names the node that is to leave and the spare, once the primaries are in memory and the spare is empty."""
    [(spare,)] = agents.ask("n1", "SELECT name FROM gridiron.nodes WHERE role = 'spare'")
    [leaver] = set(agents.addresses) - {*STAYING, spare}
    directories = [agents.data_directory(str(spare))]
    wait_until(
        f"{spare} deleted its old shards", lambda: not data_files.of_partitioned_shards(data_files.listed(directories))
    )
    retail.scan_all(agents)
    return leaver, str(spare)


def crash(agents: Agents, leaver: str) -> Move:
    """The move begins when the grace period ends."""
    crashed = time.time()
    agents.stop(signal.SIGKILL, leaver)
    with connect(agents.url()) as connection:
        sql = "SELECT name FROM gridiron.nodes WHERE name = %s AND role = 'spare'"
        wait_until(f"{leaver} was replaced", lambda: bool(connection.execute(sql, [leaver]).fetchall()))
    agents.await_health()
    move = recorded_move(agents, "replaced", crashed)
    agents.start(leaver)
    agents.await_health(through=leaver)
    return move


def drain(agents: Agents, leaver: str) -> Move:
    asked = time.time()
    agents.console("node", "drain", leaver)
    agents.await_health()
    move = recorded_move(agents, "draining", asked)
    agents.console("node", "undrain", leaver)
    agents.await_health()
    return move


def recorded_move(agents: Agents, first_kind: str, since: float) -> Move:
    sql = f"""SELECT min(at) FILTER (WHERE kind = '{first_kind}'),
                     max(at) FILTER (WHERE kind IN ('copy_added', 'handed_over', 'copy_dropped'))
              FROM (SELECT kind, extract(epoch FROM time)::float8 AS at FROM gridiron.events) e WHERE at >= {since}"""
    [(began, ended)] = agents.ask("n1", sql)
    if not (isinstance(began, float) and isinstance(ended, float) and began < ended):
        raise RuntimeError(f"gridiron.events shows no move after '{first_kind}'")
    return Move(began, ended)
