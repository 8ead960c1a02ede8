"""Clients that add sales, and the proof afterwards that each acknowledged one is there once."""

import itertools
from collections import Counter

import psycopg

from ..clients import Client
from ..engines.agents import Agents
from ..measure import WrongAnswerError
from . import retail

BUSY_WRITERS = 8


class Writers:
    def __init__(self, agents: Agents, loaded_rows: int) -> None:
        self.agents = agents
        self.loaded_rows = loaded_rows
        self.numbers = itertools.count(1)
        self.acknowledged: list[list[int]] = []
        self.unacknowledged: list[list[int]] = []

    def client(self, node: str, rows: int, rest_seconds: float = 0.0) -> Client:
        def insert(connection: psycopg.Connection) -> None:
            numbers = list(itertools.islice(self.numbers, rows))
            try:
                connection.execute(retail.new_sales(*numbers).encode())
            except psycopg.Error:
                self.unacknowledged.append(numbers)
                raise
            self.acknowledged.append(numbers)

        return Client(self.agents.url(node), insert, rest_seconds)

    def busy_clients(self, nodes: list[str]) -> list[Client]:
        """They insert single rows as fast as they can."""
        return [self.client(node, 1) for node in itertools.islice(itertools.cycle(nodes), BUSY_WRITERS)]

    def check(self) -> None:
        """A statement that got an error may have added all its rows or none."""
        found = Counter(number for (number,) in self.agents.ask("n1", "SELECT -id FROM sale WHERE id < 0"))
        applied = self.acknowledged + [numbers for numbers in self.unacknowledged if numbers[0] in found]
        expected = Counter[object](itertools.chain.from_iterable(applied))
        if found != expected:
            missing, extra = list(expected - found), list(found - expected)
            raise WrongAnswerError(
                f"of the added sales, {len(missing)} are missing, such as {missing[:5]}, "
                f"and {len(extra)} are there too often, such as {extra[:5]}"
            )
        [(loaded,)] = self.agents.ask("n1", "SELECT count(*) FROM sale WHERE id > 0")
        if loaded != self.loaded_rows:
            raise WrongAnswerError(f"{self.loaded_rows} sales were loaded, and {loaded} are there")
