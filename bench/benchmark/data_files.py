"""The files in agents' data directories: how much of them is in the page cache, and how soon they can be copied."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from .clients import wait_until
from .measure import Series

QUIET_SECONDS = 1.0
REPLICATED_SHARD = 65535


def listed(directories: Iterable[Path]) -> list[Path]:
    return sorted(path for directory in directories for path in directory.rglob("*") if path.is_file())


def once_settled(directories: list[Path]) -> list[Path]:
    """The files, once checkpoints and merges have stopped making and removing them."""

    def is_quiet() -> bool:
        before = listed(directories)
        time.sleep(QUIET_SECONDS)
        return listed(directories) == before

    wait_until("the data files stopped changing", is_quiet)
    return listed(directories)


def of_partitioned_shards(files: list[Path]) -> list[Path]:
    return [path for path in files if path.parent.name == "shards" and not path.name.startswith(str(REPLICATED_SHARD))]


def cached_bytes(files: list[Path]) -> int:
    command = ["fincore", "--bytes", "--noheadings", "--output", "RES", *map(str, files)]
    return sum(map(int, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()))


def time_copying(files: list[Path], scratch: Path, runs: int) -> Series:
    """Copies and syncs files with distinct names. After the first run they are read from the page cache."""

    def copy() -> None:
        subprocess.run(["cp", "--reflink=never", "--target-directory", scratch, *files], check=True)
        subprocess.run(["sync", scratch, *scratch.iterdir()], check=True)

    series = Series()
    for _ in range(1 + runs):
        scratch.mkdir()
        os.sync()
        series.time(copy)
        shutil.rmtree(scratch)
    # Or the next move would find in memory the backups that only this has read.
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    os.sync()
    return series
