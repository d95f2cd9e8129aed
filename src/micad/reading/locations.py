"""Where a source lies: paths and URLs, their secrets, and local copies of remote files."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from micad.config import InputError, suggestion
from micad.reading.downloads import download, is_http
from micad.reading.folders import list_folder

_DIALECTS = {"sqlite", "postgres", "postgresql", "mysql", "mariadb", "mssql", "oracle", "duckdb"}
# In each of these patterns, the first group is what comes before a secret, and the second is it.
_SECRETS = [
    re.compile(r"(://[^:/]*:)(.*)(?=@)"),  # a password
    re.compile(r"(?i)(https?://)([^:/@]+)(?=@[^:/]*(?::\d+)?(?:/|$))"),  # a token as the user
    re.compile(  # a parameter that is named like a secret
        r"(?i)([?&;][\w.-]*(?:pass|pwd|secret|token|sig|key|cred|auth|odbc|jwt)[\w.-]*=)([^&]*)"
    ),
]
_ANY_QUERY_VALUE = re.compile(r"([?&#](?:[^=&#]*=)?)([^&#]+)")


def is_url(source: str | Path) -> bool:
    """Return True if the source names a remote file or a database, and not a path."""
    return re.match(r"[A-Za-z][\w+.:-]+://", str(source)) is not None


def is_database(source: str | Path) -> bool:
    """Return True if the source is a SQLAlchemy URL."""
    scheme, _, _ = str(source).partition("://")
    return is_url(source) and ("+" in scheme or scheme in _dialect_names())


@cache
def _dialect_names() -> set[str]:
    """Return the names of the usual SQLAlchemy dialects, and of any other that is installed."""
    return _DIALECTS | {entry.name for entry in entry_points(group="sqlalchemy.dialects")}


def redact(source: str | Path) -> str:
    """Return the source with `***` for its password and tokens, and for every HTTP query value."""
    text = str(source)
    if not is_url(text):
        return text
    has_query = "?" in text
    for secret in _SECRETS:
        text = secret.sub(r"\1***", text)
    if has_query and is_http(text):
        text = _ANY_QUERY_VALUE.sub(r"\1***", text)
    return text


def scrub_error(error: BaseException, source: str) -> str:
    """Return the first line of a library's error, without any part of the secrets in `source`."""
    message = str(error).strip() or type(error).__name__
    first_line = message.splitlines()[0]
    text = re.sub(r"(?i)https?://\S+", lambda url: redact(url.group()), first_line)
    for fragment in sorted(_secret_fragments(source), key=len, reverse=True):
        text = re.sub(re.escape(fragment), "***", text, flags=re.IGNORECASE)
    return text.rstrip(".")


def _secret_fragments(source: str) -> set[str]:
    """Return each secret in a URL, and each piece of one that a library might quote.

    An unescaped @ or / makes a library take part of a password for the host or the path.
    """
    fragments = set()
    for pattern in _SECRETS:
        for _, secret in pattern.findall(source):
            fragments.update([secret, *re.split("[@/:?#]", secret)])
    return (fragments | set(map(unquote, fragments))) - {""}


def fingerprint(source: str | Path) -> str | None:
    """Return the SHA-256 of a file's or folder's content, or None for a database."""
    if is_database(source):
        return None
    with local_path(str(source)) as path:
        if not path.is_dir():
            return _sha256(path)
        files, _ = list_folder(path)
        listing = [(file.relative_to(path).as_posix(), _sha256(file)) for file in files]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()


def _sha256(file: Path) -> str:
    """Return the SHA-256 of a file's bytes, in hexadecimal."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def local_path(source: str) -> Iterator[Path]:
    """Yield the path of a file or folder, which is a temporary copy if the source is remote.

    Raises InputError if it is missing, or if reading it in the `with` block is not permitted.
    """
    if is_url(source):
        with TemporaryDirectory() as folder:
            yield _fetch(source, Path(folder))
        return
    path = Path(source).expanduser()
    try:
        if not path.exists():
            neighbours = [file.name for file in path.parent.glob("*")]
            hint = suggestion(path.name, neighbours) or " Check the path."
            raise InputError(f"There is no file or folder {source}.{hint}")
        yield path
    except PermissionError as error:
        # Windows reports a file that another program holds in the same way, and a retry may help.
        if hasattr(error, "winerror"):
            raise
        raise InputError(f"No permission to read {source}. Check who may read it.") from None


def _fetch(url: str, folder: Path) -> Path:
    """Download a URL into the folder, and return the copy's path, which ends like the URL's.

    Raises ConnectionError if a retry could succeed, and otherwise InputError, without secrets.
    """
    without_query, _, _ = redact(url).partition("?")
    suffix = "".join(PurePosixPath(without_query).suffixes[-2:])  # such as .csv.gz
    target = folder / f"table{suffix}"
    failure = f"Cannot fetch {redact(url)}"
    try:
        download(url, target)
    except FileNotFoundError:
        raise InputError(f"There is no file or folder {redact(url)}. Check the URL.") from None
    except ImportError as error:
        raise InputError(f"{failure}: {scrub_error(error, url)}. Install that package.") from None
    except (ValueError, PermissionError) as error:
        remedy = "Check the URL"
        if "Protocol not known" in str(error):  # fsspec has no exception type for this
            remedy += " or install its fsspec package or SQLAlchemy dialect"
        raise InputError(f"{failure}: {scrub_error(error, url)}. {remedy}.") from None
    except OSError as error:
        raise ConnectionError(f"{failure}: {scrub_error(error, url)}.") from None
    return target
