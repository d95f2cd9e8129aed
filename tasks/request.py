"""What a run is asked to do: its sources, and the settings in force for it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from micad.config import FITTED, InputError, Settings, given_settings, parse_settings
from micad.reading.locations import is_url, local, redact
from micad.store.files import digest, text_of
from micad.store.layout import Workspace
from micad.store.model_info import read_info
from micad.store.runs import Kind, Run
from micad.tasks.runner import Runner

# URLs as given, by their redacted form. They are never written down or sent to Prefect.
_URLS: dict[str, str] = {}
_PLACEHOLDER = re.compile(r"\$\{(secret:)?([\w-]+)\}")


def open_run(
    workspace: Workspace,
    kind: Kind,
    sources: list[str],
    config: Path | str | None,
    options: dict[str, Any],
    base: Path | None = None,
    **fields: Any,
) -> Run:
    """Make a run, unless its settings are wrong or a file or the model is missing."""
    given = given_settings(config, options)
    if kind in ("score", "retrain"):
        model = workspace.model_folder(workspace.require_current())
        stored = read_info(model, verify=True).settings
        # An id that was found, and not set, may be named.
        for key in (options.keys() & FITTED) - ({"id"} - stored.keys()):
            if options[key] != getattr(parse_settings(stored), key):
                raise InputError(
                    f"The model was fitted with another '{key}'. Leave it out here, or train "
                    "anew with it."
                )
    names: list[str] = []
    for source in sources:
        names.append(source_name(workspace, source, names))
    return workspace.new_run(
        kind,
        names,
        config=str(Path(config).absolute()) if config else None,
        base=base and str(base.absolute()),
        options=options,
        settings=stored_settings(given),
        **fields,
    )


def stored_settings(settings: Settings) -> dict[str, Any]:
    """Return what the user set, without any password."""
    given = settings.given()
    for section, key in (("nightly", "source"), ("publish", "url")):
        if url := given.get(section, {}).get(key):
            given[section][key] = _without_secrets(url)
    return given


def is_remote(source: str) -> bool:
    return is_url(source) or _PLACEHOLDER.fullmatch(source) is not None


def source_name(workspace: Workspace, source: str, others: Sequence[str] = ()) -> str:
    """Return the form in which a run keeps a source, beside `others` that may be hidden alike."""
    if is_remote(source):
        name = _without_secrets(source)
        if name in others and _URLS[name] != source:
            name += f"#{len(others) + 1}"
        _URLS[name] = source
        return name
    with local(source) as path:
        name = str(path.absolute())
    if text_of(name) == name:
        return name
    # Neither JSON nor Arrow takes a name that is not UTF-8.
    link = workspace.folder("staging") / "names" / digest(name)[:16] / text_of(path.name)[-200:]
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(name)
    return str(link)


def real_source(source: str, runner: Runner, config: Path | str | None = None) -> str:
    """Return a source with its password: as it was given, from `${NAME}` or `${secret:name}`.

    With `config`, an SQLite file lies relative to that.
    """
    if not is_remote(source):
        return source
    if source not in _URLS and "***" in source:
        raise InputError(
            f"The password of {source} was not stored. Give the command again, with the whole URL."
        )
    url = _URLS.get(source, source)

    def fill(found: re.Match[str]) -> str:
        value = runner.secret(found[2]) if found[1] else os.environ.get(found[2])
        if value is None:
            raise InputError(f"The URL needs {found[0]}. Set that in micad's environment.")
        inside = "@" in url[found.end() :] or "?" in url[: found.start()]
        return quote(value, safe="") if inside else value

    filled = _PLACEHOLDER.sub(fill, url)
    folder = Path(config).parent if config else "."
    return re.sub(r"^sqlite:///(?![/:]|file:|\w:)", lambda at: f"{at[0]}{folder}/", filled)


def _without_secrets(url: str) -> str:
    """A placeholder is no secret, and lets the run be resumed."""
    hidden = _PLACEHOLDER.sub("***", url)
    return url if redact(hidden) == hidden else redact(url)
