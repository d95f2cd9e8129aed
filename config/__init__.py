"""Typed settings and their defaults."""

from micad.config.errors import InputError, suggestion
from micad.config.settings import Settings, parse_settings, read_settings

__all__ = ["InputError", "Settings", "parse_settings", "read_settings", "suggestion"]
