"""What one run of the benchmark was asked to do."""

from dataclasses import dataclass
from pathlib import Path

MOST_LONG_RUNS = 3


@dataclass(frozen=True)
class Settings:
    binary: Path
    directory: Path
    network: str
    peers: list[str]
    cluster_sizes: list[int]
    sale_rows: int
    shuffle_keys: bool
    tpch_scale: float
    runs: int

    @property
    def long_runs(self) -> int:
        """How often to repeat a step that loads or moves all the data."""
        return min(self.runs, MOST_LONG_RUNS)
