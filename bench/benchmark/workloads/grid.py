"""Loading the retail schema's sales, and grouping them alone and joined to their dimensions."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from ..engines.choice import each_engine
from ..measure import Series, compare_answers, progress, time_query
from ..report import Row, compared_rows, millions_of_rows
from ..settings import Settings
from . import retail

STAR = """SELECT c.city, sum(p.price * s.quantity) FROM sale s
          JOIN customer c ON c.id = s.customer_id JOIN product p ON p.id = s.product_id"""

QUERIES = {
    "by day": "SELECT day, sum(cost), sum(amount) FROM sale GROUP BY day",
    "star": f"{STAR} GROUP BY c.city",
    "star, filtered": f"{STAR} WHERE p.vendor = 'vendor 0' GROUP BY c.city",
}

TARGETS = {"by day": (1.0, "DuckDB"), "load": (1.0, "DuckDB")}


def load(settings: Settings) -> Iterator[Row]:
    sales = retail.sale_file(settings, settings.sale_rows)
    results: dict[str, Series] = defaultdict(Series)
    # Hyper enforces no key, so its load is not the same job.
    for engine in each_engine(settings, ["duckdb", "duckdb-on-disk", "postgres"]):
        progress(f"load: {engine.name}")
        for _ in range(1 + settings.runs):
            engine.create_tables(retail.SALE_SCHEMA)
            results[engine.name].time(engine.load, "sale", sales)
            results[engine.name].answers.append(engine.query(retail.CONTENTS))
            engine.execute("DROP TABLE sale")
    compare_answers("load", results)

    def rate(seconds: float) -> str:
        return millions_of_rows(settings.sale_rows / seconds)

    yield from compared_rows(settings, "load", results, TARGETS["load"], rate)


def queries(settings: Settings) -> Iterator[Row]:
    results: dict[str, dict[str, Series]] = defaultdict(dict)
    for engine in each_engine(settings, ["duckdb", "hyper", "postgres"]):
        progress(f"grid: {engine.name}")
        retail.load_all(engine, settings, settings.sale_rows)
        writes = map(retail.new_sales, itertools.count(1))
        for name, sql in QUERIES.items():
            results[name][engine.name] = time_query(engine, sql, writes, settings.runs)
    for name in QUERIES:
        compare_answers(name, results[name])
        yield from compared_rows(settings, name, results[name], TARGETS.get(name))
