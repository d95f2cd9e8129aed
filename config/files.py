"""Reading `micad.toml`: the top level has every feed's defaults, and `[feeds.NAME]` its own."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from micad.config.errors import InputError
from micad.config.parsing import parse_settings
from micad.config.settings import Settings

DEFAULT_FEED = "default"
_DATABASE_KEYS = ("source", "query", "watermark")


def settings_file(config: Path | str | None, base: Path) -> Path | None:
    """Return the file `config`, or else the micad.toml in the folder `base`, if there is one."""
    if config:
        return Path(config).absolute()
    default = base.absolute() / "micad.toml"
    return default if default.exists() else None


def check_feed_name(name: str) -> str:
    """Return `name`, or raise InputError unless it can name a folder on any system."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        raise InputError(
            f"{name[:60]!r} cannot name a feed. Use up to 40 letters from a to z, digits, - and _."
        )
    return name


def feeds_in(config: Path | str | None) -> list[str]:
    """Return the names of the feeds that have a section in the file."""
    return list(_feed_sections(config))


def has_own_source(config: Path | str | None, feed: str) -> bool:
    """Return True if the feed's own section names an inbox, a database or a query."""
    nightly = _feed_sections(config).get(feed, {}).get("nightly", {})
    return isinstance(nightly, dict) and any(key in nightly for key in ("inbox", *_DATABASE_KEYS))


def read_settings(path: Path, feed: str = DEFAULT_FEED) -> Settings:
    """Return one feed's validated settings. A fault in another feed's section does not matter."""
    defaults = {key: value for key, value in _read_toml(path).items() if key != "feeds"}
    section = _feed_sections(path).get(feed, {})
    source = f"{path}, for the feed '{feed}'" if section else str(path)
    nightly = section.get("nightly")
    if isinstance(nightly, dict) and "inbox" in nightly:
        defaults = _without_database(defaults)
    settings = parse_settings(defaults, section, source=source)
    if "app" in section or "port" in section.get("prefect", {}):
        raise InputError(
            f"All feeds share `app` and `prefect.port`. Move them from [feeds.{feed}] to the top "
            f"level of {path}."
        )
    return _with_absolute_lists(settings, path.absolute().parent)


def given_settings(
    config: Path | str | None, options: Mapping[str, Any] = {}, feed: str = DEFAULT_FEED
) -> Settings:
    """Return a feed's settings in the file `config`, overridden by a command's `options`."""
    in_file = read_settings(Path(config), feed).given() if config else {}
    if "ignore" in options:
        options = {**options, "ignore": [*in_file.get("ignore", []), *options["ignore"]]}
    return parse_settings(in_file, options, source="the options")


def shared_settings(config: Path | str | None, options: Mapping[str, Any] = {}) -> Settings:
    """Return settings of which only `app` and `prefect` are read: those that all feeds share."""
    content = _read_toml(Path(config)) if config else {}
    shared: dict[str, Any] = {key: content[key] for key in ("app", "prefect") if key in content}
    in_file = parse_settings(shared, source=str(config)).given()
    return parse_settings(in_file, options, source="the options")


def _read_toml(path: Path) -> dict[str, Any]:
    """Return the file's content, or raise InputError."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the settings in {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def _feed_sections(config: Path | str | None) -> dict[str, dict[str, Any]]:
    """Return each `[feeds.NAME]` as plain data, by its name in lower case."""
    sections = _read_toml(Path(config)).get("feeds", {}) if config else {}
    if not isinstance(sections, dict) or not all(isinstance(s, dict) for s in sections.values()):
        raise InputError(f"Give each feed in {config} a section, as in [feeds.payables].")
    by_name = {check_feed_name(name.lower()): section for name, section in sections.items()}
    if len(by_name) < len(sections):
        raise InputError(f"Two feeds in {config} differ only in letter case. Rename one.")
    return by_name


def _without_database(defaults: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults less their nightly database, which a feed's own inbox replaces."""
    nightly = defaults.get("nightly")
    if not isinstance(nightly, dict):
        return defaults
    rest = {key: value for key, value in nightly.items() if key not in _DATABASE_KEYS}
    return {**defaults, "nightly": rest}


def _with_absolute_lists(settings: Settings, folder: Path) -> Settings:
    """Return the settings with the paths of lists, rates and tables relative to `folder`."""
    if settings.rates and "://" not in settings.rates:
        rates = str(folder / Path(settings.rates).expanduser())
        settings = parse_settings(settings.given(), {"rates": rates})
    sources = {
        name: {"source": str(folder / Path(table.source).expanduser())}
        for name, table in settings.tables.items()
        if table.source and "://" not in table.source and not table.source.startswith("${")
    }
    if sources:
        settings = parse_settings(settings.given(), {"tables": sources})
    paths = {
        name: {"listed_in": {"source": str(folder / Path(column.listed_in.source).expanduser())}}
        for name, column in settings.columns.items()
        if column.listed_in and "://" not in column.listed_in.source
    }
    return parse_settings(settings.given(), {"columns": paths}) if paths else settings
