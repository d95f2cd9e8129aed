"""The one policy on trying a stage again. Prefect and Dask are given the same."""

import errno
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

RETRY_SECONDS = [1, 5]  # the wait before each further try
_PERMANENT_ERRNOS = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.EFBIG,
    errno.EISDIR,
    errno.ENOTDIR,
    errno.EEXIST,
)


def is_transient(error: object) -> bool:
    """Return True if a retry could succeed: after an I/O error, but not on a full disk."""
    return isinstance(error, OSError) and error.errno not in _PERMANENT_ERRNOS


def with_retries(work: Callable[[], Result]) -> Result:
    """Return the result of `work`, which is tried again after each transient error."""
    for seconds in RETRY_SECONDS:
        try:
            return work()
        except OSError as error:
            if not is_transient(error):
                raise
        time.sleep(seconds)
    return work()
