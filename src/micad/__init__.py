"""Find the records in a table that are worth checking, and the wrong value in each."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from micad.config import InputError
    from micad.detector import Detector, Result

__all__ = ["Detector", "InputError", "Result"]

_HOMES = {"Detector": "micad.detector", "Result": "micad.detector", "InputError": "micad.config"}


def __getattr__(name: str) -> Any:
    """Load on first use, so that `micad --help` does not wait for pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module 'micad' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
