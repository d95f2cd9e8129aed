"""From plain data to typed settings, with a message that names the key at fault."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from micad.config.checks import ListSettings
from micad.config.errors import InputError, suggestion
from micad.config.settings import FIXED_BY_MODEL, Settings


def parse_settings(*layers: Mapping[str, Any], source: str = "the settings") -> Settings:
    """Return the validated settings, or raise InputError.

    Args:
        layers: Plain data. A later layer overrides an earlier one, key by key.
        source: Where the settings came from, for the message.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = _merge(merged, layer)
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in first["loc"]]
        key = ".".join(path)
        if first["type"] == "extra_forbidden":
            hint = suggestion(path[-1], _valid_keys_beside(path)) or " Remove it."
            raise InputError(f"Unknown key '{key}' in {source}.{hint}") from None
        raise InputError(f"Bad value for '{key}' in {source}: {first['msg']}.") from None


def over_model(given: Settings, stored: dict[str, Any]) -> Settings:
    """Return a model's `stored` settings, overridden by those `given` that a batch can change."""
    overrides = {key: value for key, value in given.given().items() if key not in FIXED_BY_MODEL}
    return parse_settings(stored, overrides)


def _merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with the `overrides`. Tables are merged, and any other value is replaced."""
    merged = dict(base)
    for key, value in overrides.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged


def _valid_keys_beside(path: list[str]) -> list[str]:
    """Return the valid keys of the section in which the key `path` stands."""
    if len(path) == 1:
        return [*Settings.model_fields, "feeds"]
    if path[-2] == "listed_in":
        return list(ListSettings.model_fields)
    annotation: Any = Settings.model_fields[path[0]].annotation
    # A section is the annotation itself, or the items of a list or a dictionary of sections.
    section: type[BaseModel] = (get_args(annotation) or (annotation,))[-1]
    return list(section.model_fields)
