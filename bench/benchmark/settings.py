"""What one run of the benchmark was asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    binary: Path
    directory: Path
    peers: list[str]
    cluster_sizes: list[int]
    sale_rows: int
    shuffle_keys: bool
    tpch_scale: float
    runs: int
