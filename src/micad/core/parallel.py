"""Keeping every core busy without oversubscribing it."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

ALONE = ContextVar("alone", default=False)  # set where other pieces of work use the other cores


def in_threads(function: Callable[[T], R], items: Iterable[T], threads: int = 0) -> list[R]:
    """Return `function` of each item, in order."""
    items, threads = list(items), threads or cores()
    with single_threaded(), ThreadPoolExecutor(threads) as pool:
        return list((pool.map if min(len(items), threads) > 1 else map)(function, items))


def cores() -> int:
    """Return the number of threads or processes to use. More than eight gain little."""
    if ALONE.get():
        return 1
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)


def single_threaded(api: str = "blas") -> ThreadpoolController:
    """Return a context in which matrix products use one thread, and so round alike anywhere."""
    return _controller(api).limit(limits=1, user_api=api)


@cache
def _controller(api: str) -> ThreadpoolController:
    """One for each kind of library, since a controller knows only those loaded before it."""
    return ThreadpoolController()
