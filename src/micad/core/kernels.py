"""Compiling numba kernels, with their cache outside the package.

numba would write beside the source. pip leaves those files behind when it replaces an install,
and the folder that holds them then shadows the new package.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on first use. It releases the GIL, and divides by zero as numpy does.

    Kernels are given their work space, as compiling an allocation adds to the first run.
    """
    config: Any = numba.config
    theirs, folder = config.CACHE_DIR, _cache_folder()
    config.CACHE_DIR = folder or theirs  # numba reads it once, as the function is decorated
    try:
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        return cast(F, numba.njit(cache=bool(folder), **options)(function))
    finally:
        config.CACHE_DIR = theirs


@cache
def _cache_folder() -> str | None:
    """None for a user without a home folder, whose every process compiles anew."""
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("micad"))
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else None
