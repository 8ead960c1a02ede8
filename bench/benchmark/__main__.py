"""The command line: runs the chosen workloads in turn, and prints the report."""

import argparse
import random
import sys
import tempfile
from collections.abc import Callable, Iterable
from ipaddress import IPv4Address
from pathlib import Path

from . import cargo
from .engines.choice import PEERS
from .measure import WrongAnswerError
from .report import Row, print_report
from .settings import Settings
from .workloads import backups, failover, grid, moves, startup, tpch

WORKLOADS: dict[str, Callable[[Settings], Iterable[Row]]] = {
    "start": startup.empty_agent,
    "restart": startup.restart,
    "load": grid.load,
    "grid": grid.queries,
    "tpch": tpch.queries,
    "failover": failover.pauses,
    "backups": backups.costs,
    "moves": moves.moves,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def loopback_network(text: str) -> str:
    if not IPv4Address(f"{text}.1").is_loopback:
        raise argparse.ArgumentTypeError("must begin with 127")
    return text


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="what to time")
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="whom to compare with")
    add("--nodes", nargs="+", type=positive, default=[1, 3], help="sizes of the cluster in load, grid and tpch")
    add("--rows", type=positive, default=20_000_000, help="rows of the table sale")
    add("--shuffle-keys", action="store_true", help="put the keys of sale in random order too")
    add("--scale", type=float, default=1.0, help="TPC-H's scale factor")
    add("--runs", type=positive, default=5, help="timed runs after the warm-up")
    add("--binary", type=Path, help="a gridiron binary; without it, this checkout is built")
    add("--directory", type=Path, default=tempfile.gettempdir(), help="where to put data; it should be a real disk")
    network = f"127.{random.randrange(50, 100)}.{random.randrange(256)}"
    add("--network", type=loopback_network, default=network, help="the first three parts of the agents' addresses")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="gridiron-bench-", dir=arguments.directory) as directory:
        settings = Settings(
            binary=(arguments.binary or cargo.build("--bin", "gridiron")).resolve(),
            directory=Path(directory).resolve(),
            network=arguments.network,
            peers=arguments.peers,
            cluster_sizes=arguments.nodes,
            sale_rows=arguments.rows,
            shuffle_keys=arguments.shuffle_keys,
            tpch_scale=arguments.scale,
            runs=arguments.runs,
        )
        try:
            for workload in arguments.workloads:
                for row in WORKLOADS[workload](settings):
                    rows.append(row)
        except WrongAnswerError as error:
            print(f"Wrong answer: {error}", file=sys.stderr)
            return 1
        finally:
            print_report(settings, rows)
    return 0


sys.exit(main())
