"""What a run is asked to do: its sources, and the settings in force for it."""

from pathlib import Path
from typing import Any

from micad.config import InputError, Settings, parse_settings, read_settings
from micad.reading.locations import is_url, local, redact
from micad.stages.names import stage_named
from micad.store.layout import Workspace
from micad.store.model_info import read_info
from micad.store.runs import Kind, Run

# A model was fitted under these, so a batch cannot change them.
FITTED = (
    "method",
    "id",
    "ignore",
    "clean_only",
    "entity",
    "false_alarm_rate",
    "weights",
    "peer_groups",
    "detectors",
)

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


def reopen_run(
    workspace: Workspace,
    name: str | None,
    stage: str | None,
    config: Path | None,
    default_config: Path | None,
) -> Run | None:
    """Return the run to resume, with `stage` marked to be redone; None if all are done.

    `config` replaces the run's settings file, and `default_config` serves a run that had none.
    """
    runs = workspace.runs(trainings=True)
    if not runs and not name:
        raise InputError(
            f"There is no run in {workspace.root}. Check --out, or start one with `micad run DATA`."
        )
    unfinished = [run for run in runs if run.state not in ("completed", "running")]
    if not (name or stage or unfinished):
        return None
    run = workspace.run(name) if name else (unfinished or runs)[-1]
    with run.hold():
        manifest = run.manifest
        chosen = config or manifest.config or default_config
        manifest.config = str(chosen) if chosen else None
        if stage and (record := manifest.stages.get(stage_named(stage, manifest.kind))):
            record.inputs, manifest.state = "", "pending"
        run.save()
    return run


def given_settings(config: Path | str | None, options: dict[str, Any]) -> Settings:
    """Return the settings in a file, overridden by a command's options."""
    filed = read_settings(Path(config)).given() if config else {}
    ignored = (
        {"ignore": [*filed.get("ignore", []), *options["ignore"]]} if "ignore" in options else {}
    )
    return parse_settings(filed, options, ignored, source="the options")


def over_model(given: Settings, stored: dict[str, Any]) -> Settings:
    """Return a model's settings, overridden by those of `given` that a batch can change."""
    return parse_settings(
        stored, {key: value for key, value in given.given().items() if key not in FITTED}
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
