"""Gridiron agents on loopback addresses, that die with the benchmark."""

import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg

from ..settings import Settings
from . import proxy
from .engine import Rows

START_DEADLINE_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.002
SQL_PORT, CLUSTER_PORT, PROXY_PORT = 5433, 7433, 7434
DYING_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]


def connect(url: str) -> psycopg.Connection:
    """Queries go as text, as they do to the other peers, so that each run includes its planning."""
    return psycopg.connect(url, autocommit=True, prepare_threshold=None, sslmode="disable", gssencmode="disable")


@dataclass(frozen=True)
class Layout:
    """Whatever this does not mention has its default setting."""

    data_nodes: int
    spares: int = 0
    has_backups: bool = True
    has_proxy: bool = False


class Agents:
    def __init__(self, settings: Settings, layout: Layout) -> None:
        self.binary = settings.binary
        self.layout = layout
        self.directory = tempfile.TemporaryDirectory(dir=settings.directory)
        numbers = range(1, layout.data_nodes + layout.spares + 1)
        self.addresses = {f"n{number}": f"{settings.network}.{number}" for number in numbers}
        self.password = secrets.token_hex(16)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("GRIDIRON_")}
        self.credentials = {"GRIDIRON_SECRET": secrets.token_hex(32), "GRIDIRON_ADMIN_PASSWORD": self.password}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.proxy = self.start_proxy() if layout.has_proxy else None

    def url(self, name: str = "n1") -> str:
        return f"postgresql://admin:{self.password}@{self.addresses[name]}:{SQL_PORT}/gridiron"

    def data_directory(self, name: str) -> Path:
        return Path(self.directory.name) / name

    def log(self, name: str) -> Path:
        return self.data_directory(name).with_suffix(".log")

    def logs(self) -> str:
        return "".join(f"\n{name} logged:\n{self.log(name).read_text()}" for name in self.addresses)

    def options(self, name: str) -> list[str]:
        options = ["--name", name, "--listen", self.addresses[name], "--data-dir", str(self.data_directory(name))]
        port = PROXY_PORT if self.proxy else CLUSTER_PORT
        if len(self.addresses) > 1:
            options += ["--founders", ",".join(self.addresses)]
            options += ["--join", ",".join(f"{address}:{port}" for address in self.addresses.values())]
        if self.proxy:
            options += ["--advertise", f"{self.addresses[name]}:{port}"]
        if name in list(self.addresses)[self.layout.data_nodes :]:
            options += ["--spare"]
        if not self.layout.has_backups:
            options += ["--backups", "0"]
        return options

    def start(self, *names: str) -> None:
        """Starts the named agents, or else all."""
        for name in names or self.addresses:
            command = [*DYING_WITH_PARENT, str(self.binary), "agent", *self.options(name)]
            with self.log(name).open("ab") as log:
                environment = self.environment | self.credentials
                self.processes[name] = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def stop(self, how: signal.Signals, *names: str) -> None:
        """Ends the named agents, or else all."""
        processes = [self.processes.pop(name) for name in names or list(self.processes)]
        for process in processes:
            process.send_signal(how)
        for process in processes:
            process.wait()

    def start_proxy(self) -> subprocess.Popen[str]:
        command = [sys.executable, "-I", proxy.__file__, str(PROXY_PORT), str(CLUSTER_PORT), *self.addresses.values()]
        process = subprocess.Popen(
            DYING_WITH_PARENT + command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        await_proxy(process)
        return process

    def cut_off(self, name: str | None) -> None:
        """Parts one agent from the others, or with None heals the cut."""
        assert self.proxy
        print(self.addresses[name] if name else "", file=self.proxy.stdin, flush=True)
        await_proxy(self.proxy)

    def first_answer(self, sql: str) -> tuple[psycopg.Connection, Rows]:
        """Tries to log in and ask until the first agent answers."""
        deadline = time.monotonic() + START_DEADLINE_SECONDS
        while True:
            try:
                connection = connect(self.url())
                return connection, connection.execute(sql.encode()).fetchall()
            except psycopg.OperationalError as error:
                has_exited = any(process.poll() is not None for process in self.processes.values())
                if time.monotonic() > deadline or has_exited:
                    raise RuntimeError(f"the agents did not start:{self.logs()}") from error
                time.sleep(POLL_INTERVAL_SECONDS)

    def ask(self, name: str, sql: str) -> Rows:
        with connect(self.url(name)) as connection:
            return connection.execute(sql.encode()).fetchall()

    def console(self, *arguments: str, through: str = "n1") -> None:
        environment = self.environment | {"GRIDIRON_URL": self.url(through)}
        finished = subprocess.run([self.binary, *arguments], env=environment, capture_output=True, text=True)
        if finished.returncode != 0:
            output = finished.stdout + finished.stderr
            raise RuntimeError(f"gridiron {' '.join(arguments)} failed:\n{output}{self.logs()}")

    def await_health(self, through: str = "n1") -> None:
        self.console("status", "--wait", str(START_DEADLINE_SECONDS), through=through)

    def memory_bytes(self, measure: str) -> int:
        """The agents' `Rss`, or their `Pss`, which counts once the pages that they share, such as the program's."""
        rollups = "".join(Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in self.processes.values())
        return sum(int(kibibytes) * 1024 for kibibytes in re.findall(rf"^{measure}:\s*(\d+)", rollups, re.MULTILINE))

    def close(self) -> None:
        self.stop(signal.SIGKILL)
        if self.proxy:
            self.proxy.kill()
            self.proxy.wait()
        self.directory.cleanup()


def await_proxy(process: subprocess.Popen[str]) -> None:
    if not (process.stdout and process.stdout.readline()):
        raise RuntimeError("the proxy has ended")
