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

# Set to True where other pieces of work use the other cores, so that this one keeps to one.
USE_ONE_CORE = ContextVar("alone", default=False)

_MAX_CORES = 8  # more gain little


def map_in_threads(function: Callable[[T], R], items: Iterable[T], threads: int = 0) -> list[R]:
    """Return `function` of each item, in order, computed in `threads` threads or one a core."""
    items = list(items)
    threads = threads or cores()
    with single_threaded():
        if min(len(items), threads) <= 1:
            return [function(item) for item in items]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(function, items))


def cores() -> int:
    """Return the number of threads or processes to use."""
    if USE_ONE_CORE.get():
        return 1
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MAX_CORES)


def single_threaded(api: str = "blas") -> ThreadpoolController:
    """Return a context in which native libraries use one thread, and so round alike anywhere.

    `api` is `blas` for matrix products, or `openmp` for scikit-learn's own loops.
    """
    return _controller(api).limit(limits=1, user_api=api)


@cache
def _controller(api: str) -> ThreadpoolController:
    """Return the thread controller for one kind of library, which is made on first use.

    Each kind has its own, since a controller knows only the libraries that were loaded before it.
    """
    return ThreadpoolController()
