"""What the workloads need of a system."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

Rows = Sequence[Sequence[object]]


class Engine(ABC):
    name: str

    @abstractmethod
    def execute(self, sql: str) -> None: ...

    @abstractmethod
    def query(self, sql: str) -> Rows: ...

    @abstractmethod
    def close(self) -> None: ...

    def create_tables(self, schema: str) -> None:
        for statement in filter(str.strip, schema.split(";")):
            self.execute(self.in_own_dialect(statement))

    def in_own_dialect(self, create_table: str) -> str:
        """Only Gridiron has placement options."""
        return re.sub(r"\bWITH \([^)]*\)", "", create_table)

    def load(self, table: str, csv_file: Path) -> None:
        quoted_path = str(csv_file).replace("'", "''")
        self.execute(f"COPY {table} FROM '{quoted_path}' WITH (FORMAT csv, HEADER)")
