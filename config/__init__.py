"""Typed settings and their defaults."""

from micad.config.errors import InputError, suggestion
from micad.config.settings import (
    FITTED,
    Settings,
    given_settings,
    over_model,
    parse_settings,
    read_settings,
    settings_file,
)

__all__ = [
    "FITTED",
    "InputError",
    "Settings",
    "given_settings",
    "over_model",
    "parse_settings",
    "read_settings",
    "settings_file",
    "suggestion",
]
