"""Keeping an error's message, which may quote a record, from a server on another machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from micad.config import InputError

WITHHELD = "The message may quote a record, so it stays in the workspace: `micad runs` shows it."


class Withheld(Exception):
    """Stands in for `error` wherever Prefect would log it."""

    error: Exception


@contextmanager
def withholding(shares_values: bool) -> Iterator[None]:
    """Turn an error within the context into a `Withheld` one, unless values may be shared."""
    try:
        yield
    except Exception as error:
        if shares_values or isinstance(error, Withheld):
            raise
        withheld = Withheld(f"The cause is {kind_of_error(error)}. {WITHHELD}")
        withheld.error = error
        raise withheld from None


@contextmanager
def revealing() -> Iterator[None]:
    """Turn a `Withheld` error back into the one that it stands for, for the local terminal."""
    try:
        yield
    except Withheld as withheld:
        raise withheld.error from None


def kind_of_error(error: Exception) -> str:
    """Return what can be said of an error without its message."""
    return "bad input or settings" if isinstance(error, InputError) else type(error).__name__
