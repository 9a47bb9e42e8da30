"""Decoding and encoding in threads, beside the model. Only a few items are ever under way."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, repeat, takewhile
from os import cpu_count
from typing import Any, TypeVar

A = TypeVar("A")
B = TypeVar("B")

WORKERS = min(cpu_count() or 1, 8)


def overlapped(function: Callable[[A], B], items: Iterable[A], workers: int = WORKERS) -> Generator[B, None, None]:
    """`map`, in order, while the caller's thread goes on to make the next items."""
    pending: deque[Future[B]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(items: Iterator[A]) -> Iterator[A]:
    """The items, made in another thread."""
    end: Any = object()
    return takewhile(lambda item: item is not end, overlapped(lambda _: next(items, end), repeat(None), 1))


def batches(items: Iterable[A], size: int) -> Iterator[list[A]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])
