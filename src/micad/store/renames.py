"""The new names of a feed's columns that reviewers have accepted in the app."""

from micad.config import Settings, parse_settings
from micad.store.database import Database, now
from micad.store.feeds import Feed


def renames_of(database: Database, feed: str) -> dict[str, str]:
    """Return, for each accepted name in the feed's files, the name that its model has for it."""
    return database.pairs("select written, meant from renames where feed = ? order by taken", feed)


def with_renames(settings: Settings, feed: Feed) -> Settings:
    """Return the settings with the accepted names, wherever their own `[rename]` is silent."""
    with feed.workspace.database() as database:
        renames = renames_of(database, feed.name)
    return parse_settings({"rename": renames}, settings.given()) if renames else settings


def accept_renames(database: Database, feed: str, user: str, renames: dict[str, str]) -> None:
    """Store new names of columns. The next night tries the feed's refused batches again."""
    for written, meant in renames.items():
        database.upsert("renames", feed=feed, written=written, meant=meant, user=user, taken=now())
    database.do("update batches set refused_under = null where feed = ?", feed)


def forget_rename(database: Database, feed: str, written: str) -> None:
    """Stop reading a column of the feed's files under another name."""
    database.do("delete from renames where feed = ? and written = ?", feed, written)
