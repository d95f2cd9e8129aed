"""Opening a run: noting what it is asked to do, after a first look at its settings and files."""

from pathlib import Path
from typing import Any

from micad.config import FIXED_BY_MODEL, InputError, Settings, given_settings, parse_settings
from micad.runs.sources import stored_source, without_secrets
from micad.store.feeds import Feed
from micad.store.model_info import read_info
from micad.store.runs import Run, RunKind


def open_run(
    feed: Feed,
    kind: RunKind,
    sources: list[str],
    config: Path | str | None,
    options: dict[str, Any],
    base: Path | None = None,
    **fields: Any,
) -> Run:
    """Return a new run, or raise InputError for wrong settings or a missing file or model.

    Args:
        config: The settings file.
        options: The settings that were given on the command line.
        base: The folder in which a micad.toml is looked for, should there be no `config`.
        fields: Further fields of the manifest.
    """
    settings = given_settings(config, options, feed.name)
    if kind in ("score", "retrain"):
        _refuse_changes_to_model(feed, options)
    names: list[str] = []
    for source in sources:
        names.append(stored_source(feed, source, names))
    return feed.new_run(
        kind,
        names,
        config=str(Path(config).absolute()) if config else None,
        base=str(base.absolute()) if base else None,
        options=options,
        settings=storable_settings(settings),
        **fields,
    )


def storable_settings(settings: Settings) -> dict[str, Any]:
    """Return what the user set, as plain data without any password."""
    given = settings.given()
    for section, key in (("nightly", "source"), ("publish", "url")):
        if url := given.get(section, {}).get(key):
            given[section][key] = without_secrets(url)
    for table in given.get("tables", {}).values():
        if table.get("source"):
            table["source"] = without_secrets(table["source"])
    return given


def _refuse_changes_to_model(feed: Feed, options: dict[str, Any]) -> None:
    """Raise InputError if an option contradicts what the current model was fitted under."""
    stored = read_info(feed.model_folder(feed.require_current()), verify=True).settings
    fitted = parse_settings(stored)
    for key in options.keys() & FIXED_BY_MODEL:
        names_found_id = key == "id" and "id" not in stored
        if options[key] != getattr(fitted, key) and not names_found_id:
            raise InputError(
                f"The model was fitted with another '{key}'. Leave it out here, or train "
                "anew with it."
            )
