"""All the settings, and reading them from TOML."""

import tomllib
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, ValidationError

from micad.config.checks import ExceptionSettings, ListSettings, RuleSettings
from micad.config.detectors import DetectorSettings, MetricSettings, PeerGroupSettings
from micad.config.errors import InputError, suggestion
from micad.config.operations import (
    AppSettings,
    ComputeSettings,
    KeepSettings,
    LearningSettings,
    NightlySettings,
    PrefectSettings,
    PublishSettings,
)
from micad.config.reading import ColumnSettings, ReadingSettings
from micad.config.section import Section

Method = Literal["calibrated", "classic"]

# A model was fitted under these, so a batch cannot change them.
FITTED = (
    "method",
    "id",
    "ignore",
    "clean_only",
    "entity",
    "date",
    "reference",
    "false_alarm_rate",
    "weights",
    "peer_groups",
    "detectors",
)
_OPERATIONS = ("nightly", "publish", "keep", "prefect", "compute", "app")


class Settings(Section):
    """Everything that `micad.toml` can say. docs/settings.md describes each key."""

    method: Method = "calibrated"
    id: str | None = None
    ignore: list[str] = []
    label: str | None = None
    positive: str | int | bool | None = None
    negative: str | int | bool | None = None
    clean_only: bool = False
    entity: str | None = None
    amount: str | None = None
    date: str | None = None
    reference: str | None = None
    approval_limits: list[PositiveFloat] = []
    materiality: NonNegativeFloat | None = None
    false_alarm_rate: float = Field(0.01, gt=0, le=0.5)
    review_budget: int = Field(200, ge=1, le=5000)
    rules: list[RuleSettings] = []
    exceptions: list[ExceptionSettings] = []
    weights: dict[str, NonNegativeFloat] = {}
    rename: dict[str, str] = {}
    columns: dict[str, ColumnSettings] = {}
    reading: ReadingSettings = ReadingSettings()
    peer_groups: PeerGroupSettings = PeerGroupSettings()
    detectors: dict[str, DetectorSettings] = {}
    metrics: MetricSettings = MetricSettings()
    learning: LearningSettings = LearningSettings()
    nightly: NightlySettings = NightlySettings()
    publish: PublishSettings = PublishSettings()
    keep: KeepSettings = KeepSettings()
    prefect: PrefectSettings = PrefectSettings()
    app: AppSettings = AppSettings()
    compute: ComputeSettings = ComputeSettings()

    def given(self) -> dict[str, Any]:
        """Return only what the user set, as plain data."""
        return self.model_dump(mode="json", exclude_unset=True)

    def of_model(self) -> dict[str, Any]:
        """Return those that a model remembers. Where and when the work runs is the machine's."""
        return {key: value for key, value in self.given().items() if key not in _OPERATIONS}

    def for_workers(self) -> "Settings":
        """Return these without the machine's own, so that workers get no database's URL."""
        return Settings.model_validate(self.of_model())


def parse_settings(*layers: Mapping[str, Any], source: str = "the settings") -> Settings:
    """Validate `layers`, of which a later one overrides an earlier one key by key."""
    try:
        return Settings.model_validate(reduce(_merge, layers, dict[str, Any]()))
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in first["loc"]]
        key = ".".join(path)
        if first["type"] == "extra_forbidden":
            hint = suggestion(path[-1], _keys_beside(path)) or " Remove it."
            raise InputError(f"Unknown key '{key}' in {source}.{hint}") from None
        raise InputError(f"Bad value for '{key}' in {source}: {first['msg']}.") from None


def settings_file(config: Path | str | None, base: Path) -> Path | None:
    """Return the file that was named, or else the micad.toml that lies in `base` by now."""
    default = base.absolute() / "micad.toml"
    return Path(config).absolute() if config else default if default.exists() else None


def read_settings(path: Path) -> Settings:
    """Read and validate a TOML file."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the settings in {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    settings = parse_settings(content, source=str(path))
    for name, column in settings.columns.items():
        if (listed := column.listed_in) and "://" not in listed.source:
            source = path.absolute().parent / Path(listed.source).expanduser()
            content["columns"][name]["listed_in"]["source"] = str(source)
    return parse_settings(content)


def given_settings(config: Path | str | None, options: Mapping[str, Any] = {}) -> Settings:
    """Return the settings in a file, overridden by a command's options."""
    filed = read_settings(Path(config)).given() if config else {}
    if "ignore" in options:
        options = {**options, "ignore": [*filed.get("ignore", []), *options["ignore"]]}
    return parse_settings(filed, options, source="the options")


def over_model(given: Settings, stored: dict[str, Any]) -> Settings:
    """Return a model's settings, overridden by those of `given` that a batch can change."""
    free = {key: value for key, value in given.given().items() if key not in FITTED}
    return parse_settings(stored, free)


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merge(base[key], value) if nested else value
    return merged


def _keys_beside(path: list[str]) -> list[str]:
    """The valid keys of the section that holds `path`."""
    if len(path) == 1:
        return list(Settings.model_fields)
    if path[-2] == "listed_in":
        return list(ListSettings.model_fields)
    annotation: Any = Settings.model_fields[path[0]].annotation
    section: type[BaseModel] = (get_args(annotation) or (annotation,))[-1]
    return list(section.model_fields)
