"""How long writers pause when one node of three fails, and when it returns."""

import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from ..clients import await_progress, errors, longest_wait, running, wait_until
from ..engines.agents import Agents, Layout, connect
from ..engines.choice import open_gridiron
from ..measure import Series, progress
from ..report import Row, duration, error_row
from ..settings import Settings
from . import retail
from .writers import Writers

NODES = 3
LONGEST_PAUSE_SECONDS = 2.0
FEW_SALES = 100_000

# So many rows in one statement reach nearly all of 24 shards.
WIDE_INSERT_ROWS = 100
REST_SECONDS = 0.02
STEADY_SECONDS = 0.2


@dataclass(frozen=True)
class Fault:
    name: str
    begin: Callable[[Agents, str], None]
    recovery: str
    end: Callable[[Agents, str], None]
    follower_target_seconds: float = LONGEST_PAUSE_SECONDS
    leader_target_seconds: float = LONGEST_PAUSE_SECONDS
    needs_proxy: bool = False


FAULTS = [
    Fault(
        "crashes",
        lambda agents, node: agents.stop(signal.SIGKILL, node),
        "restarts",
        Agents.start,
        follower_target_seconds=0.3,
        leader_target_seconds=1.0,
    ),
    Fault("gets SIGTERM", lambda agents, node: agents.stop(signal.SIGTERM, node), "restarts", Agents.start),
    Fault(
        "freezes",
        lambda agents, node: agents.processes[node].send_signal(signal.SIGSTOP),
        "thaws",
        lambda agents, node: agents.processes[node].send_signal(signal.SIGCONT),
    ),
    # Only a cut goes through the proxy, which would hide that a crashed node's port refuses connections.
    Fault("is cut off", Agents.cut_off, "is reconnected", lambda agents, _: agents.cut_off(None), needs_proxy=True),
]


@dataclass
class Pauses:
    """The longest of each run, by what caused it and its target."""

    failures: dict[tuple[str, float], Series] = field(default_factory=lambda: defaultdict(Series.without_warm_up))
    returns: dict[tuple[str, float], Series] = field(default_factory=lambda: defaultdict(Series.without_warm_up))
    errors: list[str] = field(default_factory=list)


def pauses(settings: Settings) -> Iterator[Row]:
    worst, client_errors = 0.0, []
    for rows in sorted({min(FEW_SALES, settings.sale_rows), settings.sale_rows}):
        found = Pauses()
        for has_proxy in (False, True):
            time_faults(settings, rows, has_proxy, found)
        for (cause, limit), series in (found.failures | found.returns).items():
            yield pause_row(f"pause, {rows:,} rows: {cause}", series, limit)
            worst = max(worst, *series.figures)
        client_errors += found.errors
    yield Row(
        "writers' longest pause in any failure",
        NODES,
        duration(worst),
        target=f"{LONGEST_PAUSE_SECONDS:g} s",
        is_met=worst <= LONGEST_PAUSE_SECONDS,
        is_condition=True,
    )
    yield error_row("writers' errors in all failures", NODES, client_errors)


def pause_row(what: str, series: Series, limit_seconds: float) -> Row:
    worst = max(series.figures)
    figure = f"{duration(series.median)}, at worst {duration(worst)}"
    is_met = series.median <= limit_seconds and worst <= LONGEST_PAUSE_SECONDS
    return Row(what, NODES, figure, duration(series.first), target=f"{limit_seconds:g} s", is_met=is_met)


def time_faults(settings: Settings, rows: int, has_proxy: bool, found: Pauses) -> None:
    with closing(open_gridiron(settings, Layout(NODES, has_proxy=has_proxy))) as gridiron:
        retail.load_all(gridiron, settings, rows)
        writers = Writers(gridiron.agents, rows)
        for fault in FAULTS:
            if fault.needs_proxy == has_proxy:
                progress(f"failover: {rows:,} rows, a node {fault.name}")
                for run in range(settings.runs):
                    time_fault(writers, fault, False, run, found)
                    time_fault(writers, fault, True, run, found)
        writers.check()


def time_fault(writers: Writers, fault: Fault, of_leader: bool, run: int, found: Pauses) -> None:
    agents = writers.agents
    victim = choose_victim(agents, of_leader, run)
    survivors = [name for name in agents.addresses if name != victim]
    clients = [writers.client(name, rows, REST_SECONDS) for name in survivors for rows in (1, WIDE_INSERT_ROWS)]
    with running(clients):
        time.sleep(STEADY_SECONDS)
        failed = time.time()
        fault.begin(agents, victim)
        await_failover(agents, victim, survivors[0])
        returned = await_progress(clients)
        fault.end(agents, victim)
        for name in (*survivors, victim):
            agents.await_health(through=name)
        healed = time.time()
    who, limit = (
        ("the leader", fault.leader_target_seconds) if of_leader else ("a follower", fault.follower_target_seconds)
    )
    found.failures[f"{who} {fault.name}", limit].figures.append(longest_wait(clients, failed, returned))
    recovery = found.returns[f"the node {fault.recovery}", LONGEST_PAUSE_SECONDS]
    recovery.figures.append(longest_wait(clients, returned, healed))
    found.errors += [f"{who} {fault.name}: {error}" for error in errors(clients)]


def choose_victim(agents: Agents, is_leader: bool, run: int) -> str:
    sql = f"SELECT name FROM gridiron.nodes WHERE is_leader = {is_leader} AND primaries > 0 ORDER BY name"
    candidates = agents.ask("n1", sql)
    return str(candidates[run % len(candidates)][0])


def await_failover(agents: Agents, victim: str, survivor: str) -> None:
    with connect(agents.url(survivor)) as connection:
        sql = "SELECT shard FROM gridiron.shards WHERE primary_node = %s"
        wait_until(f"{victim} lost its primaries", lambda: not connection.execute(sql, [victim]).fetchall())
