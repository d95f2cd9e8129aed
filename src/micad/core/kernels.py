"""Compiling numba kernels, with their cache outside the package.

numba would write beside the source. pip leaves those files behind when it replaces an install,
and the folder that holds them then shadows the new package.

Kernels are passed their work space and their output arrays, because compiling an allocation adds
to the time of the first run. They cast indices to unsigned types where that spares numba the test
for a negative index.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from platformdirs import user_cache_path

F = TypeVar("F", bound=Callable[..., Any])

# Divide by zero as numpy does, and compile no wrapper for callers in C.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile `function` on first use, and cache the result on disk. It releases the GIL."""
    config: Any = numba.config
    previous_folder = config.CACHE_DIR
    folder = _cache_folder()
    config.CACHE_DIR = folder or previous_folder  # numba reads it as the function is decorated
    try:
        return cast(F, numba.njit(cache=bool(folder), nogil=True, **_OPTIONS)(function))
    finally:
        config.CACHE_DIR = previous_folder


def kernel_step(function: F) -> F:
    """Let kernels call `function`, which is compiled into them. Python calls it uncompiled.

    That compiles faster than a kernel of its own. Keep a step in the module of its kernels, since
    numba renews a kernel's cache only when that module changes.
    """
    return cast(F, register_jitable(**_OPTIONS)(function))


@cache
def _cache_folder() -> str | None:
    """Return the folder for compiled kernels; None if it cannot be written, as without a home."""
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("micad"))
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else None
