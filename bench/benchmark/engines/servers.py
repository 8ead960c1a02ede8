"""The systems that are timed through a PostgreSQL port on loopback: Gridiron, and PostgreSQL itself."""

import os
import secrets
import subprocess
from pathlib import Path

import psycopg

from .agents import Agents, connect
from .engine import Engine, Rows


class Server(Engine):
    connection: psycopg.Connection

    def execute(self, sql: str) -> None:
        self.connection.execute(sql.encode())

    def query(self, sql: str) -> Rows:
        return self.connection.execute(sql.encode()).fetchall()


class Gridiron(Server):
    def __init__(self, name: str, agents: Agents) -> None:
        self.name = name
        self.agents = agents
        agents.start()
        self.connection, _ = agents.first_answer("SELECT 1")
        agents.await_health()

    def in_own_dialect(self, create_table: str) -> str:
        return create_table

    def load(self, table: str, csv_file: Path) -> None:
        self.agents.console("load", str(csv_file), "--table", table)

    def close(self) -> None:
        self.connection.close()
        self.agents.close()


class Postgres(Server):
    """A schema of its own in the server that bench/run has started."""

    name = "PostgreSQL"

    def __init__(self) -> None:
        self.url = os.environ["POSTGRES_URL"]
        self.schema = f"bench_{secrets.token_hex(4)}"
        self.connection = connect(self.url)
        self.execute(f"CREATE SCHEMA {self.schema}; SET search_path = {self.schema}")

    def load(self, table: str, csv_file: Path) -> None:
        copy = f"COPY {self.schema}.{table} FROM STDIN (FORMAT csv, HEADER); ANALYZE {self.schema}.{table}"
        with csv_file.open("rb") as rows:
            subprocess.run(["psql", "--no-psqlrc", "--quiet", "--command", copy, self.url], stdin=rows, check=True)

    def close(self) -> None:
        # The checkpoint keeps its background writing out of the next engine's times.
        self.execute(f"DROP SCHEMA {self.schema} CASCADE")
        self.execute("CHECKPOINT")
        self.connection.close()
