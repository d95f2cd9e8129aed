"""Who may log in: passwords, one-time links and sessions, with a limit on attempts."""

import hashlib
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from micad.config import InputError
from micad.store.database import Database, transaction

SECONDS = {"link": 3600, "session": 12 * 3600}
FEWEST_LETTERS = 10
_WINDOW = 15 * 60  # seconds, in which failed attempts count
_MOST_BY_NAME, _MOST_BY_ADDRESS = 5, 30
_HASHER = PasswordHasher()

Token = Literal["link", "session"]


class TooManyAttempts(InputError):
    """Not even the right password is tried."""


def add(root: Path, name: str, password: str) -> None:
    """Add a user, or give one a new password and end their sessions."""
    if not re.fullmatch(r"\w[\w.@ -]{0,63}", name):
        raise InputError("A name has up to 64 letters, digits, spaces and any of . @ _ -")
    if len(password) < FEWEST_LETTERS:
        raise InputError(f"A password needs at least {FEWEST_LETTERS} characters.")
    hashed = _HASHER.hash(password)
    with transaction(root, write=True) as database:
        database.do("replace into users values (?, ?)", name, hashed)
        database.do("delete from tokens where user = ?", name)
        database.do("delete from attempts where name = ?", name)


def remove(root: Path, name: str) -> None:
    with transaction(root, write=True) as database:
        if not database.do("delete from users where name = ?", name).rowcount:
            raise InputError(f"There is no user {name!r}. `micad users list` shows them.")
        database.do("delete from tokens where user = ?", name)


def names(database: Database) -> list[str]:
    return database.column("select name from users order by name")


def log_in(root: Path, name: str, password: str, address: str) -> str:
    """Return a session's token. An attempt counts before it is tried, so none slips by a race."""
    with transaction(root, write=True) as database:
        database.do("delete from attempts where at < ?", time.time() - _WINDOW)
        tried = "select total(name = ?), total(address = ?) from attempts"
        by_name, by_address = database.row(tried, name, address)
        if by_name >= _MOST_BY_NAME or by_address >= _MOST_BY_ADDRESS:
            raise TooManyAttempts(f"Too many attempts. Try again in {_WINDOW // 60} minutes.")
        database.do("insert into attempts values (?, ?, ?)", name, address, time.time())
        user = database.row("select * from users where name = ?", name)
    if user is None:
        _HASHER.hash(password)  # as slow as for a name that exists
    else:
        with suppress(VerificationError):
            _HASHER.verify(user["hash"], password)
            with transaction(root, write=True) as database:
                database.do("delete from attempts where name = ?", name)
                return issue(database, "session", user["name"])
    raise InputError("The name or the password is wrong.")


def issue(database: Database, kind: Token, user: str) -> str:
    token, expires = secrets.token_urlsafe(32), time.time() + SECONDS[kind]
    database.do("delete from tokens where expires < ?", time.time())
    database.insert("tokens", hash=_hashed(token), kind=kind, user=user, expires=expires)
    return token


def holder(database: Database, kind: Token, token: str) -> str | None:
    valid = "select user from tokens where hash = ? and kind = ? and expires > ?"
    return database.value(valid, _hashed(token), kind, time.time())


def spend(database: Database, token: str) -> None:
    database.do("delete from tokens where hash = ?", _hashed(token))


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
