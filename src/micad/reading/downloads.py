"""Copying a remote file or folder to the local disk."""

import re
import string
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from urllib.parse import quote

_TIMEOUT_SECONDS = 60  # to connect, and between two pieces of the answer
_TRANSIENT_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def is_http(url: str) -> bool:
    """Return True for an http or https URL."""
    return re.match(r"(?i)https?://", url) is not None


def download(url: str, target: Path) -> None:
    """Copy the file or folder at an HTTP or fsspec URL to `target`.

    The errors are the libraries' own, and may quote the URL's secrets.
    """
    import fsspec

    if is_http(url):
        _download_over_http(url, target)
        return
    filesystem, path = fsspec.core.url_to_fs(url)
    if not filesystem.isdir(path):
        filesystem.get_file(path, str(target))
        return
    target.mkdir()
    for file in filesystem.find(path):  # one by one, since `get` takes a [ for a pattern
        relative = PurePosixPath(file).relative_to(path)
        if ".." not in relative.parts and not file.endswith("/"):
            (target / relative).parent.mkdir(parents=True, exist_ok=True)
            filesystem.get_file(file, str(target / relative))


def _download_over_http(url: str, target: Path) -> None:
    """Copy one file. Raise ConnectionError if a retry could succeed, and otherwise ValueError."""
    import aiohttp  # slow to import, and seldom needed
    import fsspec

    timeout = aiohttp.ClientTimeout(connect=_TIMEOUT_SECONDS, sock_read=_TIMEOUT_SECONDS)
    client_options = {"timeout": timeout, "trust_env": True}
    # A signed URL must reach the server exactly as it was given.
    filesystem = fsspec.filesystem("http", encoded=True, client_kwargs=client_options)
    try:
        filesystem.get_file(quote(url, safe=string.punctuation), str(target))
    except FileNotFoundError:
        raise ValueError("the server answered 404 Not Found") from None
    except aiohttp.TooManyRedirects:
        raise ValueError("the server redirects without end") from None
    except aiohttp.ClientResponseError as error:
        answer = f"the server answered {error.status} {error.message}"
        is_server_error = error.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        if is_server_error or error.status in _TRANSIENT_CLIENT_ERRORS:
            raise ConnectionError(answer) from None
        raise ValueError(answer) from None
    except aiohttp.InvalidURL:
        raise ValueError("the URL is not valid") from None
    except (aiohttp.ClientError, fsspec.FSTimeoutError) as error:
        raise ConnectionError(str(error) or "the server did not answer in time") from None
