"""What a run is asked to do: its sources, and the settings in force for it."""

from pathlib import Path
from typing import Any

from micad.config import FITTED, InputError, given_settings, parse_settings
from micad.reading.locations import is_url, local, redact
from micad.store.layout import Workspace
from micad.store.model_info import read_info
from micad.store.runs import Kind, Run

# URLs as given, by their redacted form. They are never written down or sent to Prefect.
_URLS: dict[str, str] = {}


def open_run(
    workspace: Workspace,
    kind: Kind,
    sources: list[str],
    config: Path | None,
    options: dict[str, Any],
    **fields: Any,
) -> Run:
    """Make a run, unless its settings are wrong or a file or the model is missing."""
    given = given_settings(config, options)
    if kind in ("score", "retrain"):
        stored = read_info(
            workspace.model_folder(workspace.require_current()), verify=True
        ).settings
        for key in set(options) & set(FITTED):
            if options[key] != getattr(parse_settings(stored), key) and (
                key != "id" or key in stored
            ):
                raise InputError(
                    f"The model was fitted with another '{key}'. Leave it out here, or train "
                    "anew with it."
                )
    names = [_remember(source) for source in sources]
    return workspace.new_run(
        kind,
        names,
        config=str(config.absolute()) if config else None,
        options=options,
        settings=given.given(),
        **fields,
    )


def real_source(source: str) -> str:
    """Return a source as it was given, with its password."""
    if source not in _URLS and is_url(source) and "***" in source:
        raise InputError(
            f"The password of {source} was not stored. Give the command again, with the whole URL."
        )
    return _URLS.get(source, source)


def _remember(source: str) -> str:
    if is_url(source):
        _URLS[redact(source)] = source
        return redact(source)
    with local(source) as path:
        return str(path.absolute())
