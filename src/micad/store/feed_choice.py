"""Which feeds a project has, which one a command means, and which have a nightly source."""

from dataclasses import dataclass
from pathlib import Path

from micad.config import DEFAULT_FEED, InputError, feeds_in, given_settings, suggestion
from micad.config.files import check_feed_name, has_own_source
from micad.config.operations import NightlySettings
from micad.store.feeds import Feed
from micad.store.workspace import Workspace

Config = Path | str | None


@dataclass(frozen=True)
class ScheduledFeed:
    """A feed with its schedules. One without a source gets its batches by `micad score`."""

    feed: Feed
    nightly: NightlySettings
    has_source: bool


def all_feeds(workspace: Workspace, config: Config) -> list[Feed]:
    """Return the feeds that the settings name or that have stored anything; else `default`."""
    stored = [feed.name for feed in workspace.stored_feeds()]
    names = sorted({*stored, *feeds_in(config)}, key=lambda name: (name != DEFAULT_FEED, name))
    return [workspace.feed(name) for name in names or [DEFAULT_FEED]]


def choose_feed(
    workspace: Workspace, config: Config, name: str | None, *, may_be_new: bool = False
) -> Feed:
    """Return the feed `name`; without a name, the only feed or else `default`.

    An unknown name is refused, as it is most likely a slip. With `may_be_new` it starts a feed,
    unless the settings list their feeds and this is none of them.
    """
    feeds = all_feeds(workspace, config)
    if name is None:
        return feeds[0] if len(feeds) == 1 else workspace.feed()
    name, names = check_feed_name(name.strip().lower()), [feed.name for feed in feeds]
    if name in (DEFAULT_FEED, *names) or (may_be_new and not feeds_in(config)):
        return workspace.feed(name)
    hint = suggestion(name, names) or f" The feeds are: {', '.join(names)}."
    raise InputError(f"There is no feed '{name}'.{hint} [feeds.{name}] in micad.toml adds one.")


def has_nightly_source(feed: Feed, config: Config) -> bool:
    """Return True if nights look for this feed's batches.

    The inbox or the database of the top level belongs to one feed, or else each file would be
    scored by every feed's model. That is the only feed, or `default` once it has a model.
    """
    if has_own_source(config, feed.name):
        return True
    is_only_feed = [other.name for other in all_feeds(feed.workspace, config)] == [feed.name]
    return is_only_feed or (feed.is_default and feed.current() is not None)


def with_schedules(feed: Feed, config: Config) -> ScheduledFeed:
    """Return the feed with its schedules, or raise InputError if its settings are wrong."""
    nightly = given_settings(config, feed=feed.name).nightly
    nightly.check_crons()
    return ScheduledFeed(feed, nightly, has_nightly_source(feed, config))
