"""Clients that run statements in the background, and note how long each kept them waiting."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import psycopg

from .engines.agents import connect

DEADLINE_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.02

Work = Callable[[psycopg.Connection], None]


@dataclass(frozen=True)
class Wait:
    """From a first try to the next success, on the wall clock, which is also that of `gridiron.events`."""

    began: float
    ended: float


class Client(threading.Thread):
    def __init__(self, url: str, work: Work, rest_seconds: float = 0.0) -> None:
        super().__init__(daemon=True)
        self.url = url
        self.work = work
        self.rest_seconds = rest_seconds
        self.should_stop = threading.Event()
        self.waits: list[Wait] = []
        self.errors: list[str] = []

    def run(self) -> None:
        began = None
        while not self.should_stop.is_set():
            try:
                with closing(connect(self.url)) as connection:
                    while not self.should_stop.wait(self.rest_seconds):
                        began = began or time.time()
                        self.work(connection)
                        self.waits.append(Wait(began, time.time()))
                        began = None
            except psycopg.Error as error:
                self.errors.append(f"{error.sqlstate or 'no SQLSTATE'}: {error}")
                time.sleep(POLL_INTERVAL_SECONDS)


def wait_until(what: str, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise RuntimeError(f"waited {DEADLINE_SECONDS} s in vain until {what}")
        time.sleep(POLL_INTERVAL_SECONDS)


def await_progress(clients: Sequence[Client]) -> float:
    """Waits until each client has begun a statement and finished it, and returns the time then."""
    now = time.time()
    try:
        wait_until(
            "the clients went on", lambda: all(client.waits and client.waits[-1].began > now for client in clients)
        )
    except RuntimeError as error:
        error.add_note("\n".join(set(errors(clients))))
        raise
    return time.time()


@contextmanager
def running(clients: Sequence[Client]) -> Iterator[None]:
    for client in clients:
        client.start()
    try:
        await_progress(clients)
        yield
        await_progress(clients)
    finally:
        for client in clients:
            client.should_stop.set()
    wait_until("the clients stopped", lambda: not any(client.is_alive() for client in clients))


def errors(clients: Sequence[Client]) -> list[str]:
    return [error for client in clients for error in client.errors]


def overlaps(clients: Sequence[Client], start: float, end: float) -> Iterator[Wait]:
    return (wait for client in clients for wait in client.waits if wait.ended > start and wait.began < end)


def longest_wait(clients: Sequence[Client], start: float, end: float) -> float:
    return max(wait.ended - wait.began for wait in overlaps(clients, start, end))


def rate(clients: Sequence[Client], start: float, end: float) -> float:
    """Statements a second. One that lies partly outside the time counts in proportion."""
    waits = overlaps(clients, start, end)
    done = sum((min(wait.ended, end) - max(wait.began, start)) / (wait.ended - wait.began) for wait in waits)
    return done / (end - start)
