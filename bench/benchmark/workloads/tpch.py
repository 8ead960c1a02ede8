"""TPC-H's 22 queries, with the data, schema and queries that the tests use."""

import itertools
import os
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator

from .. import cargo
from ..engines.choice import each_engine
from ..measure import Series, compare_answers, progress, time_query
from ..report import Row, compared_rows
from ..settings import Settings

# Hyper keeps six decimals in a quotient.
QUOTIENT_TOLERANCE = 1e-5


def new_line_item(number: int) -> str:
    return f"""INSERT INTO lineitem VALUES (1, 1, 2, {100 + number}, 1, 901, 0.05, 0.02, 'N', 'O', DATE '1996-03-13',
               DATE '1996-02-12', DATE '1996-03-22', 'NONE', 'TRUCK', 'added between runs')"""


def queries(settings: Settings) -> Iterator[Row]:
    directory = settings.directory / "tpch"
    directory.mkdir(exist_ok=True)
    progress("writing TPC-H")
    subprocess.run([cargo.build("--example", "export_tpch"), directory, str(settings.tpch_scale)], check=True)
    os.sync()

    results: dict[str, dict[str, Series]] = defaultdict(dict)
    # With primary keys alone, PostgreSQL scans lineitem once for each candidate row of Q17 and Q20.
    for engine in each_engine(settings, ["duckdb", "hyper"]):
        progress(f"tpch: {engine.name}")
        engine.create_tables((directory / "schema.sql").read_text())
        for table in (directory / "tables.txt").read_text().split():
            engine.load(table, directory / f"{table}.csv")
        writes = map(new_line_item, itertools.count())
        for path in sorted(directory.glob("q*.sql")):
            series = time_query(engine, path.read_text(), writes, settings.runs)
            results[f"TPC-H {path.stem.upper()}"][engine.name] = series

    for name, by_engine in results.items():
        compare_answers(name, by_engine, QUOTIENT_TOLERANCE)
        yield from compared_rows(settings, name, by_engine)
    by_query = list(results.values())
    means = {engine: geometric_mean([by_engine[engine] for by_engine in by_query]) for engine in by_query[0]}
    yield from compared_rows(settings, "TPC-H, geometric mean", means)


def geometric_mean(queries: list[Series]) -> Series:
    first = statistics.geometric_mean(series.first for series in queries)
    return Series([first, statistics.geometric_mean(series.median for series in queries)])
