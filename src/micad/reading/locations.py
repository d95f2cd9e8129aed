"""Where a source lies: paths and URLs, their secrets, and local copies of remote files."""

import hashlib
import re
import string
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import quote, unquote

from micad.config import InputError, suggestion
from micad.reading.folders import list_folder

_DIALECTS = {"sqlite", "postgres", "postgresql", "mysql", "mariadb", "mssql", "oracle", "duckdb"}
_HTTP = re.compile(r"(?i)https?://")
_QUERY_VALUE = re.compile(r"([?&#](?:[^=&#]*=)?)([^&#]+)")
_SECRETS = [
    re.compile(r"(://[^:/]*:)(.*)(?=@)"),
    re.compile(r"(?i)(https?://)([^:/@]+)(?=@[^:/]*(?::\d+)?(?:/|$))"),
    re.compile(
        r"(?i)([?&;][\w.-]*(?:pass|pwd|secret|token|sig|key|cred|auth|odbc|jwt)[\w.-]*=)([^&]*)"
    ),
]


def is_url(source: str | Path) -> bool:
    """Whether `source` names a remote file or a database, and not a path."""
    return re.match(r"[A-Za-z][\w+.:-]+://", str(source)) is not None


def is_database(source: str | Path) -> bool:
    """Whether `source` is a SQLAlchemy URL."""
    scheme = str(source).partition("://")[0]
    return is_url(source) and ("+" in scheme or scheme in _dialects())


@cache
def _dialects() -> set[str]:
    return _DIALECTS | {entry.name for entry in entry_points(group="sqlalchemy.dialects")}


def redact(source: str | Path) -> str:
    """Return `source` without its password or tokens. Over HTTP any query value may be one."""
    text = str(source)
    for secret in _SECRETS if is_url(text) else ():
        text = secret.sub(r"\1***", text)
    return _QUERY_VALUE.sub(r"\1***", text) if _HTTP.match(text) and "?" in str(source) else text


def scrub(error: BaseException, source: str) -> str:
    """Return the first line of a library's `error` without any part of the secrets in `source`."""
    text = (str(error).strip() or type(error).__name__).splitlines()[0]
    text = re.sub(r"(?i)https?://\S+", lambda url: redact(url[0]), text)
    secrets = [found[2] for secret in _SECRETS for found in secret.finditer(source)]
    # An unescaped @ or / makes a library take part of a password for the host or the path.
    parts = {part for secret in secrets for part in (secret, *re.split("[@/:?#]", secret))}
    for part in sorted(filter(None, parts | set(map(unquote, parts))), key=len, reverse=True):
        text = re.sub(re.escape(part), "***", text, flags=re.IGNORECASE)
    return text.rstrip(".")


def fingerprint(source: str | Path) -> str | None:
    """Return the SHA-256 of a file's or folder's content, or None for a database."""
    if is_database(source):
        return None
    with local(str(source)) as path:
        if not path.is_dir():
            return _digest(path)
        files, _ = list_folder(path)
        listing = [(file.relative_to(path).as_posix(), _digest(file)) for file in files]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()


@contextmanager
def local(source: str) -> Iterator[Path]:
    """Yield the path of `source`, or of a temporary copy where it is remote."""
    if is_url(source):
        with TemporaryDirectory() as folder:
            name = PurePosixPath(redact(source).partition("?")[0]).name
            copy = Path(folder, "table" + "".join(PurePosixPath(name).suffixes[-2:]))
            _download(source, copy)
            yield copy
        return
    path = Path(source).expanduser()
    try:
        if not path.exists():
            beside = [file.name for file in path.parent.glob("*")]
            hint = suggestion(path.name, beside) or " Check the path."
            raise InputError(f"There is no file or folder {source}.{hint}")
        yield path
    except PermissionError as error:
        # Windows reports a file that another program holds in the same way, and that can pass.
        if hasattr(error, "winerror"):
            raise
        raise InputError(f"No permission to read {source}. Check who may read it.") from None


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _download(source: str, copy: Path) -> None:
    import fsspec

    failed = f"Cannot fetch {redact(source)}"
    try:
        if _HTTP.match(source):
            _download_http(source, copy)
            return
        system, path = fsspec.core.url_to_fs(source)
        if not system.isdir(path):
            system.get_file(path, str(copy))
            return
        copy.mkdir()
        for file in system.find(path):  # one by one, since `get` takes a [ for a pattern
            inner = PurePosixPath(file).relative_to(path)
            if ".." not in inner.parts and not file.endswith("/"):
                (copy / inner).parent.mkdir(parents=True, exist_ok=True)
                system.get_file(file, str(copy / inner))
    except FileNotFoundError:
        raise InputError(f"There is no file or folder {redact(source)}. Check the URL.") from None
    except ImportError as error:
        raise InputError(f"{failed}: {scrub(error, source)}. Install that package.") from None
    except (ValueError, PermissionError) as error:
        remedy = " or install its fsspec package or SQLAlchemy dialect"
        hint = remedy if "Protocol not known" in str(error) else ""
        raise InputError(f"{failed}: {scrub(error, source)}. Check the URL{hint}.") from None
    except OSError as error:
        raise ConnectionError(f"{failed}: {scrub(error, source)}.") from None


def _download_http(source: str, copy: Path) -> None:
    import aiohttp  # slow to import, and seldom needed
    import fsspec

    client = {"timeout": aiohttp.ClientTimeout(connect=60, sock_read=60), "trust_env": True}
    # A signed URL must reach the server exactly as it was given.
    system = fsspec.filesystem("http", encoded=True, client_kwargs=client)
    try:
        system.get_file(quote(source, safe=string.punctuation), str(copy))
    except FileNotFoundError:
        raise ValueError("the server answered 404 Not Found") from None
    except aiohttp.ClientResponseError as error:
        passing = error.status >= 500 or error.status in (408, 429)
        answer = f"the server answered {error.status} {error.message}"
        if isinstance(error, aiohttp.TooManyRedirects):
            answer = "the server redirects without end"
        raise (ConnectionError if passing else ValueError)(answer) from None
    except aiohttp.InvalidURL:
        raise ValueError("the URL is not valid") from None
    except (aiohttp.ClientError, fsspec.FSTimeoutError) as error:
        raise ConnectionError(str(error) or "the server did not answer in time") from None
