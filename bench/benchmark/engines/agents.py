"""Gridiron agents with default settings, on loopback addresses, that die with the benchmark."""

import os
import random
import re
import secrets
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from .engine import Rows

START_DEADLINE_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.002


def connect(url: str) -> psycopg.Connection:
    """Queries go as text, as they do to the other peers, so that each run includes its planning."""
    return psycopg.connect(url, autocommit=True, prepare_threshold=None, sslmode="disable", gssencmode="disable")


class Agents:
    def __init__(self, binary: Path, directory: Path, size: int) -> None:
        self.binary = binary
        self.directory = tempfile.TemporaryDirectory(dir=directory)
        self.log = Path(self.directory.name) / "log"
        network = f"127.{random.randrange(50, 100)}.{random.randrange(256)}"
        self.addresses = {f"n{number}": f"{network}.{number}" for number in range(1, size + 1)}
        password = secrets.token_hex(16)
        self.url = f"postgresql://admin:{password}@{network}.1:5433/gridiron"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("GRIDIRON_")}
        self.credentials = {"GRIDIRON_SECRET": secrets.token_hex(32), "GRIDIRON_ADMIN_PASSWORD": password}
        self.processes: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        founding = ["--founders", ",".join(self.addresses), "--join", ",".join(self.addresses.values())]
        for name, address in self.addresses.items():
            command = ["setpriv", "--pdeathsig", "KILL", str(self.binary), "agent", "--name", name, "--listen", address]
            command += ["--data-dir", f"{self.directory.name}/{name}", *(founding if len(self.addresses) > 1 else [])]
            with self.log.open("ab") as log:
                environment = self.environment | self.credentials
                self.processes.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))

    def first_answer(self, sql: str) -> tuple[psycopg.Connection, Rows]:
        """Tries to log in and ask until the first agent answers."""
        deadline = time.monotonic() + START_DEADLINE_SECONDS
        while True:
            try:
                connection = connect(self.url)
                return connection, connection.execute(sql.encode()).fetchall()
            except psycopg.OperationalError as error:
                if time.monotonic() > deadline or any(process.poll() is not None for process in self.processes):
                    raise RuntimeError(f"the agents did not start:\n{self.log.read_text()}") from error
                time.sleep(POLL_INTERVAL_SECONDS)

    def console(self, *arguments: str) -> None:
        environment = self.environment | {"GRIDIRON_URL": self.url}
        finished = subprocess.run([self.binary, *arguments], env=environment, capture_output=True, text=True)
        if finished.returncode != 0:
            raise RuntimeError(f"gridiron {' '.join(arguments)} failed:\n{finished.stdout}{finished.stderr}")

    def resident_bytes(self) -> int:
        statuses = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in self.processes)
        return sum(int(kibibytes) * 1024 for kibibytes in re.findall(r"VmRSS:\s*(\d+)", statuses))

    def stop(self, how: signal.Signals) -> None:
        for process in self.processes:
            process.send_signal(how)
        while self.processes:
            self.processes.pop().wait()

    def close(self) -> None:
        self.stop(signal.SIGKILL)
        self.directory.cleanup()
