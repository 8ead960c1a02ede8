"""The method: a first run, then the median of several, with every run's answer compared."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Self

from .engines.engine import Engine, Rows

Value = float | str


class WrongAnswerError(Exception):
    pass


@dataclass
class Series:
    """The figures of successive runs, of which the median leaves out the warm-ups."""

    figures: list[float] = field(default_factory=list)
    answers: list[Rows] = field(default_factory=list)
    warm_ups: int = 1

    @classmethod
    def without_warm_up(cls) -> Self:
        return cls(warm_ups=0)

    @property
    def first(self) -> float:
        return self.figures[0]

    @property
    def median(self) -> float:
        return statistics.median(self.figures[self.warm_ups :])

    def time(self, work: Callable[..., Rows | None], *arguments: object) -> None:
        started = time.perf_counter()
        answer = work(*arguments)
        self.figures.append(time.perf_counter() - started)
        if answer is not None:
            self.answers.append(answer)


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def time_query(engine: Engine, sql: str, writes: Iterator[str], runs: int) -> Series:
    """A write comes before each run, so that no engine can answer from a cache of results."""
    series = Series()
    for _ in range(1 + runs):
        engine.execute(next(writes))
        series.time(engine.query, sql)
    return series


def compare_answers(what: str, results: dict[str, Series], absolute_tolerance: float = 0.0) -> None:
    """Demands that every engine gave the first one's answer in each run, apart from the rounding of floats."""

    def agree(left: Value, right: Value) -> bool:
        if isinstance(left, float) and isinstance(right, float):
            return math.isclose(left, right, rel_tol=1e-9, abs_tol=absolute_tolerance)
        return left == right

    (reference_name, reference), *others = results.items()
    for name, series in others:
        for expected, actual in zip(reference.answers, series.answers, strict=True):
            if len(expected) != len(actual):
                raise WrongAnswerError(f"{what}: {reference_name} has {len(expected)} rows, and {name} {len(actual)}")
            for left, right in zip(comparable(expected), comparable(actual), strict=True):
                if len(left) != len(right) or not all(map(agree, left, right)):
                    raise WrongAnswerError(f"{what}: {reference_name} has {left}, and {name} {right}")


def comparable(rows: Rows) -> list[Sequence[Value]]:
    """Engines differ in their types for numbers and dates, in padding char(n), and in the order of ties."""

    def plain(value: object) -> Value:
        return float(value) if isinstance(value, int | float | Decimal) else str(value).rstrip()

    return sorted(([plain(value) for value in row] for row in rows), key=lambda row: [(str(type(v)), v) for v in row])
