"""Who may log in, and to which feeds: passwords, one-time links and sessions."""

import hashlib
import json
import re
import secrets
import time
from typing import Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from micad.config import InputError
from micad.store.database import Database
from micad.store.workspace import Workspace

TokenKind = Literal["link", "session"]

LIFETIME_SECONDS = {"link": 3600, "session": 12 * 3600}  # a session lasts a working day
FEWEST_LETTERS = 10
_ATTEMPT_SECONDS = 15 * 60  # for which a failed login counts
_MOST_BY_NAME = 5
_MOST_BY_ADDRESS = 30  # a whole office may share one address
_HASHER = PasswordHasher()


class TooManyAttempts(InputError):
    """Not even the right password is tried."""


def add_user(
    workspace: Workspace, name: str, password: str, feeds: list[str] | None = None
) -> list[str] | None:
    """Add a user, or give one a new password and end their sessions. Return their `feeds_of`.

    Args:
        feeds: The only feeds that the user sees. Without them a new user sees all, and a known one
            keeps their limits: a new password must not open other feeds.
    """
    if not re.fullmatch(r"\w[\w.@ -]{0,63}", name):
        raise InputError("A name has up to 64 letters, digits, spaces and any of . @ _ -")
    if len(password) < FEWEST_LETTERS:
        raise InputError(f"A password needs at least {FEWEST_LETTERS} characters.")
    hashed = _HASHER.hash(password)
    with workspace.database(write=True) as database:
        limits = feeds or feeds_of(database, name)
        database.do("replace into users values (?, ?, ?)", name, hashed, limits)
        database.do("delete from tokens where user = ?", name)
        database.do("delete from attempts where name = ?", name)
    return limits


def remove_user(workspace: Workspace, name: str) -> None:
    """Remove a user, and end their sessions."""
    with workspace.database(write=True) as database:
        if not database.do("delete from users where name = ?", name).rowcount:
            raise InputError(f"There is no user {name!r}. `micad users list` shows them.")
        database.do("delete from tokens where user = ?", name)


def user_names(database: Database, *feeds: str) -> list[str]:
    """Return the names of all users, or of those who see any of these `feeds`."""
    return database.column(
        "select name from users where ?1 = '[]' or feeds is null"
        " or exists (select 1 from json_each(feeds) join json_each(?1) using (value))"
        " order by name",
        list(feeds),
    )


def feeds_of(database: Database, name: str) -> list[str] | None:
    """Return the feeds to which a user is limited, or None if they see all."""
    feeds = database.value("select feeds from users where name = ?", name)
    return json.loads(feeds) if feeds else None


def log_in(workspace: Workspace, name: str, password: str, address: str) -> str:
    """Return a session's token. An attempt counts before it is tried, so none slips by a race."""
    with workspace.database(write=True) as database:
        _count_attempt(database, name, address)
        user = database.row("select * from users where name = ?", name)
    if not _is_password(user["hash"] if user else None, password):
        raise InputError("The name or the password is wrong.")
    with workspace.database(write=True) as database:
        database.do("delete from attempts where name = ?", name)
        return issue_token(database, "session", user["name"])


def issue_token(database: Database, kind: TokenKind, user: str) -> str:
    """Return a new secret that stands for the user. Only its hash is stored."""
    token, expires = secrets.token_urlsafe(32), time.time() + LIFETIME_SECONDS[kind]
    database.do("delete from tokens where expires < ?", time.time())
    database.insert("tokens", hash=_hashed(token), kind=kind, user=user, expires=expires)
    return token


def user_of_token(database: Database, kind: TokenKind, token: str) -> str | None:
    """Return the user for whom a token stands, or None if it is unknown or has expired."""
    query = "select user from tokens where hash = ? and kind = ? and expires > ?"
    return database.value(query, _hashed(token), kind, time.time())


def delete_token(database: Database, token: str) -> None:
    """End a session, or use up a link."""
    database.do("delete from tokens where hash = ?", _hashed(token))


def _count_attempt(database: Database, name: str, address: str) -> None:
    """Note an attempt to log in, or raise TooManyAttempts if the name or address has had enough."""
    database.do("delete from attempts where at < ?", time.time() - _ATTEMPT_SECONDS)
    by_name, by_address = database.row(
        "select total(name = ?), total(address = ?) from attempts", name, address
    )
    if by_name >= _MOST_BY_NAME or by_address >= _MOST_BY_ADDRESS:
        raise TooManyAttempts(f"Too many attempts. Try again in {_ATTEMPT_SECONDS // 60} minutes.")
    database.do("insert into attempts values (?, ?, ?)", name, address, time.time())


def _is_password(stored_hash: str | None, password: str) -> bool:
    """Return True if the password fits the hash. It takes as long for a name that has none."""
    if stored_hash is None:
        _HASHER.hash(password)
        return False
    try:
        return _HASHER.verify(stored_hash, password)
    except VerificationError:
        return False


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
