"""Where a source lies: paths and URLs, their secrets, and local copies of remote files."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import fsspec
import httpx

from micad.config import InputError, suggestion

_TABLE = re.compile(r"\.((csv|tsv|tab|txt|jsonl|ndjson)(\.gz)?|parquet|pq|xlsx|xlsm|xls|ods)$")
_DATABASE = re.compile(r"(sqlite|postgres(ql)?|mysql|mariadb|mssql|oracle|\w+(?=\+))(\+\w+)?://")
_SECRETS = [
    re.compile(r"(://[^:/]*:)(.*)(?=@)"),
    re.compile(r"(?i)(https?://)([^:/@]+)(?=@[^:/]*(?::\d+)?(?:/|$))"),
    re.compile(
        r"(?i)([?&;][\w.-]*(?:pass|pwd|secret|token|sig|key|cred|auth|odbc)[\w.-]*=)([^&]*)"
    ),
]


def is_url(source: str | Path) -> bool:
    """Whether `source` names a remote file or a database, and not a path."""
    return re.match(r"[A-Za-z][\w+.:-]+://", str(source)) is not None


def is_database(source: str | Path) -> bool:
    """Whether `source` is a SQLAlchemy URL."""
    return _DATABASE.match(str(source)) is not None


def is_table(path: str | Path) -> bool:
    """Whether `path` is named like a table, and not like a hidden, lock or temporary file."""
    name = Path(path).name.lower()
    return bool(_TABLE.search(name)) and not name.startswith((".", "~")) and ".tmp." not in name


def redact(source: str | Path) -> str:
    """Return `source` without its password or tokens."""
    text = str(source)
    for secret in _SECRETS if is_url(text) else ():
        text = secret.sub(r"\1***", text)
    return text


def scrub(error: BaseException, source: str) -> str:
    """Return the first line of a library's `error` without any part of the secrets in `source`."""
    text = (str(error).strip() or type(error).__name__).splitlines()[0]
    secrets = [found[2] for secret in _SECRETS for found in secret.finditer(source)]
    # An unescaped @ or / makes a library take part of a password for the host or the path.
    parts = {part for secret in secrets for part in (secret, *re.split("[@/:?#]", secret))}
    for part in sorted(filter(None, parts | set(map(unquote, parts))), key=len, reverse=True):
        text = re.sub(re.escape(part), "***", text, flags=re.IGNORECASE)
    return text.rstrip(".")


def files_in(path: Path) -> list[Path]:
    """Return the file itself, or the tables below a folder in a fixed order."""
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file() and is_table(file) and not _set_aside(file.relative_to(path))
    )


def fingerprint(source: str | Path) -> str | None:
    """Return the SHA-256 of a file's or folder's content, or None for a database."""
    if is_database(source):
        return None
    with local(str(source)) as path:
        if not path.is_dir():
            return _digest(path)
        listing = [(file.relative_to(path).as_posix(), _digest(file)) for file in files_in(path)]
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


def _set_aside(path: Path) -> bool:
    """Whether `path` is hidden, or lies in a writer's own folder such as `_temporary`."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parent.parts)


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _download(source: str, copy: Path) -> None:
    failed = f"Cannot fetch {redact(source)}"
    try:
        if source.lower().startswith(("http://", "https://")):
            _download_http(source, copy)
            return
        system, path = fsspec.core.url_to_fs(source)
        if system.isdir(path):
            system.get(path.rstrip("/") + "/", str(copy), recursive=True)
        else:
            system.get_file(path, str(copy))
    except FileNotFoundError:
        raise InputError(f"There is no file or folder {redact(source)}. Check the URL.") from None
    except ImportError as error:
        raise InputError(f"{failed}: {scrub(error, source)}. Install that package.") from None
    except (ValueError, PermissionError, httpx.InvalidURL, httpx.TooManyRedirects) as error:
        raise InputError(f"{failed}: {scrub(error, source)}. Check the URL.") from None
    except (OSError, httpx.HTTPError) as error:
        raise ConnectionError(f"{failed}: {scrub(error, source)}.") from None


def _download_http(source: str, copy: Path) -> None:
    url = httpx.URL(source)
    login = (url.username, url.password) if url.userinfo else None
    bare = url.copy_with(userinfo=b"")  # httpx logs the URL that it is given
    with httpx.stream("GET", bare, auth=login, follow_redirects=True, timeout=60) as response:
        if not response.is_success:
            passing = response.is_server_error or response.status_code in (408, 429)
            answer = f"the server answered {response.status_code} {response.reason_phrase}"
            raise (ConnectionError if passing else ValueError)(answer)
        with copy.open("wb") as file:
            file.writelines(response.iter_bytes())
