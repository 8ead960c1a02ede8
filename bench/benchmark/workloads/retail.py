"""The data of the grid workload: sales in random order of day, and two replicated tables with sparse keys."""

import os
from contextlib import closing
from pathlib import Path

from ..engines.agents import Agents
from ..engines.embedded import DuckDb
from ..engines.engine import Engine
from ..measure import progress
from ..settings import Settings

CUSTOMERS, CITIES, PRODUCTS, VENDORS, DAYS = 100_000, 300, 10_000, 50, 3_650

SALE_SCHEMA = """
    CREATE TABLE sale (id bigint PRIMARY KEY, customer_id bigint, product_id bigint, day date, quantity int,
                       cost double precision, amount double precision)"""

DIMENSIONS_SCHEMA = """
    CREATE TABLE customer (id bigint PRIMARY KEY, city text) WITH (template = 'replicated');
    CREATE TABLE product (id bigint PRIMARY KEY, vendor text, price double precision) WITH (template = 'replicated')"""

CONTENTS = """SELECT quantity, count(*), sum(id), sum(customer_id % 1000), sum(product_id % 1000), min(day), max(day),
                     sum(cost), sum(amount) FROM sale GROUP BY quantity"""


def sparse_key(number: str) -> str:
    """An odd multiplier is one-to-one modulo a power of two. Number 0 has key 0."""
    return f"({number})::bigint * 679891637639 % {1 << 40}"


def below(bound: int, salt: int) -> str:
    """A number that looks random and depends only on the row."""
    return f"(hash(n * 8 + {salt}) % {bound})::int"


def csv_file(settings: Settings, name: str, query: str) -> Path:
    path = settings.directory / f"{name}.csv"
    if not path.exists():
        progress(f"writing {path.name}")
        with closing(DuckDb()) as generator:
            generator.connection.sql(query).write_csv(str(path), header=True)
        # Or the kernel would write the file back while a load is being timed.
        os.sync()
    return path


def sale_file(settings: Settings, rows: int) -> Path:
    query = f"""
        SELECT n + 1 AS id, {sparse_key(below(CUSTOMERS, 1))} AS customer_id,
               {sparse_key(below(PRODUCTS, 2))} AS product_id, DATE '2015-01-01' + {below(DAYS, 3)} AS day,
               1 + {below(10, 4)} AS quantity, {below(50_000, 5)} / 100 AS cost, {below(100_000, 6)} / 100 AS amount
        FROM range({rows}) numbers(n) {"ORDER BY hash(n * 8)" if settings.shuffle_keys else ""}"""
    return csv_file(settings, f"sale-{rows}", query)


def load_dimensions(engine: Engine, settings: Settings) -> None:
    key = f"{sparse_key('n')} AS id"
    customers = f"SELECT {key}, 'city ' || {below(CITIES, 1)} AS city FROM range({CUSTOMERS}) numbers(n)"
    products = f"""SELECT {key}, 'vendor ' || n % {VENDORS} AS vendor, (100 + {below(20_000, 2)}) / 100 AS price
                   FROM range({PRODUCTS}) numbers(n)"""
    engine.create_tables(DIMENSIONS_SCHEMA)
    engine.load("customer", csv_file(settings, "customer", customers))
    engine.load("product", csv_file(settings, "product", products))


def load_all(engine: Engine, settings: Settings, sale_rows: int) -> None:
    load_dimensions(engine, settings)
    engine.create_tables(SALE_SCHEMA)
    engine.load("sale", sale_file(settings, sale_rows))


def scan_all(agents: Agents) -> None:
    """Reads every column: of the sales on their primaries, and of the replicated tables on each node."""
    agents.ask("n1", CONTENTS)
    for name in agents.addresses:
        agents.ask(name, "SELECT sum(id), max(city) FROM customer")
        agents.ask(name, "SELECT sum(id), max(vendor), sum(price) FROM product")


def new_sales(*numbers: int) -> str:
    """Sales with negative keys, that change the answer of every query: product 0 is from vendor 0."""
    rows = ", ".join(f"({-number}, 0, 0, DATE '2015-01-01', 5, 100.5, 200.25)" for number in numbers)
    return f"INSERT INTO sale VALUES {rows}"
