"""A run's sources: the form in which they are stored, which holds no password, and their hash."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from micad import reading
from micad.config import InputError
from micad.reading.locations import is_url, local_path, redact
from micad.store.feeds import Feed
from micad.store.files import digest, storable_text

# URLs as they were given, by their stored form. They are never written down or sent to Prefect.
_GIVEN_URLS: dict[str, str] = {}
_PLACEHOLDER = re.compile(r"\$\{(?P<secret>secret:)?(?P<name>[\w-]+)\}")
_RELATIVE_SQLITE = re.compile(r"^sqlite:///(?![/:]|file:|\w:)")
_LONGEST_NAME = 200  # of a link; file systems allow 255 bytes


def is_remote(source: str) -> bool:
    """Return True for a URL, or a placeholder for one."""
    return is_url(source) or _PLACEHOLDER.fullmatch(source) is not None


def content_hash(paths: Sequence[str]) -> str:
    """Return the SHA-256 of one file, or a hash of those of several."""
    hashes = [str(reading.fingerprint(path)) for path in paths]
    return hashes[0] if len(hashes) == 1 else digest(hashes)


def stored_source(feed: Feed, source: str, others: Sequence[str] = ()) -> str:
    """Return the form in which a run keeps a source: an absolute path, or a URL without secrets.

    Args:
        others: The stored forms of the run's other sources, from which this one must differ.
    """
    if is_remote(source):
        name = without_secrets(source)
        if name in others and _GIVEN_URLS[name] != source:
            name += f"#{len(others) + 1}"
        _GIVEN_URLS[name] = source
        return name
    with local_path(source) as path:
        name = str(path.absolute())
    if storable_text(name) == name:
        return name
    # Neither JSON nor Arrow takes a name that is not UTF-8, so the run reads through a link.
    folder = feed.folder("staging") / "names" / digest(name)[:16]
    link = folder / storable_text(path.name)[-_LONGEST_NAME:]
    folder.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(name)
    return str(link)


def without_secrets(url: str) -> str:
    """Return the URL with its password hidden. A placeholder stays, so the run can be resumed."""
    hidden = _PLACEHOLDER.sub("***", url)
    return url if redact(hidden) == hidden else redact(url)


def with_secrets(source: str, config: Path | str | None = None) -> str:
    """Return a stored source with its password: as given, from `${NAME}` or `${secret:name}`.

    Args:
        config: The settings file that names the source. An SQLite file lies relative to it.
    """
    if not is_remote(source):
        return source
    if source not in _GIVEN_URLS and "***" in source:
        raise InputError(
            f"The password of {source} was not stored. Give the command again, with the whole URL."
        )
    url = _GIVEN_URLS.get(source, source)

    def fill(placeholder: re.Match[str]) -> str:
        name = placeholder["name"]
        value = _prefect_secret(name) if placeholder["secret"] else os.environ.get(name)
        if value is None:
            raise InputError(f"The URL needs {placeholder[0]}. Set that in micad's environment.")
        in_login_or_query = "@" in url[placeholder.end() :] or "?" in url[: placeholder.start()]
        return quote(value, safe="") if in_login_or_query else value

    folder = Path(config).parent if config else "."
    return _RELATIVE_SQLITE.sub(lambda scheme: f"{scheme[0]}{folder}/", _PLACEHOLDER.sub(fill, url))


def _prefect_secret(name: str) -> str:
    """Return the value of a Secret block. A command whose settings name one has a server."""
    from prefect.blocks.system import Secret

    try:
        block: Any = Secret.load(name)
    except ValueError:
        raise InputError(f"Prefect has no secret '{name}'. Add it under Blocks.") from None
    return str(block.get())
