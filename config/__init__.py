"""Typed settings and their defaults."""

from micad.config.errors import InputError, suggestion
from micad.config.files import (
    DEFAULT_FEED,
    feeds_in,
    given_settings,
    read_settings,
    settings_file,
    shared_settings,
)
from micad.config.parsing import over_model, parse_settings
from micad.config.settings import (
    FIXED_BY_MODEL,
    CheckSettings,
    FitSettings,
    IngestSettings,
    ModelSettings,
    Settings,
)

__all__ = [
    "DEFAULT_FEED",
    "FIXED_BY_MODEL",
    "CheckSettings",
    "FitSettings",
    "IngestSettings",
    "InputError",
    "ModelSettings",
    "Settings",
    "feeds_in",
    "given_settings",
    "over_model",
    "parse_settings",
    "read_settings",
    "settings_file",
    "shared_settings",
    "suggestion",
]
