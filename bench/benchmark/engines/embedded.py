"""The peers that come as Python packages: DuckDB and Hyper."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import duckdb
import tableauhyperapi as hyper

from .engine import Engine, Rows


class DuckDb(Engine):
    def __init__(self, directory: Path | None = None) -> None:
        """In memory, unless it is given a directory."""
        self.name = "DuckDB on disk" if directory else "DuckDB"
        self.resources = ExitStack()
        database = ":memory:"
        if directory:
            database = self.resources.enter_context(tempfile.TemporaryDirectory(dir=directory)) + "/bench.duckdb"
        connection = duckdb.connect(database, config={"autoinstall_known_extensions": False})
        self.connection = self.resources.enter_context(connection)
        self.execute("SET enable_progress_bar = false")

    def execute(self, sql: str) -> None:
        self.connection.execute(sql)

    def query(self, sql: str) -> Rows:
        return self.connection.execute(sql).fetchall()

    def close(self) -> None:
        self.resources.close()


class Hyper(Engine):
    name = "Hyper"

    def __init__(self, directory: Path) -> None:
        self.resources = ExitStack()
        own = self.resources.enter_context(tempfile.TemporaryDirectory(dir=directory))
        no_telemetry = hyper.Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU
        process = self.resources.enter_context(hyper.HyperProcess(no_telemetry, parameters={"log_config": ""}))
        connection = hyper.Connection(process.endpoint, f"{own}/bench.hyper", hyper.CreateMode.CREATE)
        self.connection = self.resources.enter_context(connection)

    def in_own_dialect(self, create_table: str) -> str:
        """Hyper plans with keys, but does not enforce them."""
        return super().in_own_dialect(create_table).replace("PRIMARY KEY", "ASSUMED PRIMARY KEY")

    def execute(self, sql: str) -> None:
        self.connection.execute_command(sql)

    def query(self, sql: str) -> Rows:
        rows: Rows = self.connection.execute_list_query(sql)
        return rows

    def close(self) -> None:
        self.resources.close()
