"""The commands for nightly operation."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from micad.cli.options import HERE, Place

if TYPE_CHECKING:
    from micad.store.feed_choice import ScheduledFeed
    from micad.store.feeds import Feed


def serve(*, port: int | None = None, place: Place = HERE) -> None:
    """Start the Prefect server with its UI, and serve every feed's schedules until stopped.

    Args:
        port: The server's port on this machine. The default is prefect.port, or 4200.
    """
    from micad.config import shared_settings
    from micad.runtime.server import connected

    workspace, config = place.workspace(), place.config_file()
    shared = shared_settings(config, {} if port is None else {"prefect": {"port": port}})
    feeds = _feeds_to_serve(place)

    from micad.app import server as app

    for scheduled in feeds:
        if scheduled.has_source and not {"inbox", "source"} & scheduled.nightly.model_fields_set:
            scheduled.nightly.inbox_folder(config, Path.cwd()).mkdir(mode=0o700, exist_ok=True)
    with (
        connected(workspace, port=shared.prefect.port) as connection,
        app.serving(workspace, config, shared.app),
    ):
        from micad.flows import serve as serving

        def print_addresses() -> None:
            if connection.login:
                address = connection.url.removesuffix("/api")
                print(f"Prefect UI: {address}  (password: the text in {connection.login})")
            print(f"Review app: {app.one_time_link(workspace)}  (this link logs you in once)")
            for scheduled in feeds:
                print(_describe_schedule(scheduled, config))
            print("Serving. Ctrl-C stops.", flush=True)

        connection.wait()
        try:
            own_server = connection.login is not None
            serving.serve(workspace, config, feeds, print_addresses, own_server=own_server)
        except KeyboardInterrupt:
            print("Stopped.")


def nightly(*, place: Place = HERE) -> None:
    """Score what is new in each feed's inbox or database once, as the schedule does."""
    from micad.cli.running import prefect_server
    from micad.config import InputError
    from micad.store.feed_choice import has_nightly_source

    config, feeds = place.config_file(), place.chosen_feeds()
    with_source = [feed for feed in feeds if has_nightly_source(feed, config)]
    if with_source and len(with_source) < len(feeds):
        others = ", ".join(feed.name for feed in feeds if feed not in with_source)
        print(f"Passed over, for want of a source of their own: {others}.", file=sys.stderr)
        feeds = with_source
    failures, waits = {}, False
    with prefect_server(place.workspace()):
        for feed in feeds:
            if len(feeds) > 1:
                print(f"Feed {feed.name}:", file=sys.stderr)
            try:
                waits |= _do_night(feed, config) == "Waiting"
            except Exception as error:  # which must not stop the other feeds
                if len(feeds) == 1:
                    raise
                is_expected = isinstance(error, InputError | OSError)
                failures[feed.name] = str(error) if is_expected else repr(error)
    if failures:
        raise InputError("\n".join(f"Feed {name}: {why}" for name, why in failures.items()))
    if waits:
        sys.exit("micad: the night is not done, as a batch waits.")


def retrain(*, place: Place = HERE) -> None:
    """Fit on recent sound batches, and make that model current if it predicts no worse."""
    from micad.cli.running import do_run
    from micad.runs.opening import open_run

    do_run(open_run(place.chosen_feed(), "retrain", [], place.config_file(), {}))


def prune(*, dry_run: bool = False, place: Place = HERE) -> None:
    """Remove the runs, refits and history that are older than keep.days, as each night does.

    Args:
        dry_run: List what would go, and remove nothing.
    """
    from micad.config import given_settings
    from micad.nights.retention import Expired

    feed = place.chosen_feed()
    days = given_settings(place.config_file(), feed=feed.name).keep.days
    if days is None:
        print("keep.days is not set, so nothing is removed.")
        return
    expired = Expired(feed, days)
    for path in expired.paths:
        print(path.relative_to(feed.workspace.root))
    for name, why in expired.kept.items():
        print(f"Kept {name}: {why}.")
    if not dry_run:
        expired.remove()
    print(f"{'Would remove' if dry_run else 'Removed'} {expired.message}.")


def _do_night(feed: "Feed", config: Path | None) -> str | None:
    """Run a feed's nightly flow, and return its state's name. Raises InputError if it failed."""
    from micad.config import InputError
    from micad.flows.nightly import nightly as nightly_flow
    from micad.runtime.launch import run_in_this_process

    parameters = {"config": str(config) if config else None, "base": str(Path.cwd())}
    state = run_in_this_process(nightly_flow, feed, {**parameters, "feed": feed.name})
    if not state.is_completed() and state.name != "Waiting":
        raise InputError("Some batches failed. Mend them, then use `micad nightly`.")
    return state.name


def _feeds_to_serve(place: Place) -> list["ScheduledFeed"]:
    """Return the feeds with their schedules. Raises InputError if no feed's settings are sound.

    A feed with faulty settings gets the default schedule, so that its nights are seen to fail.
    """
    from micad.config import InputError, Settings
    from micad.store.feed_choice import ScheduledFeed, has_nightly_source, with_schedules

    config, feeds, errors = place.config_file(), [], {}
    for feed in place.chosen_feeds():
        try:
            feeds.append(with_schedules(feed, config))
        except InputError as error:
            errors[feed.name] = error
            by_default = Settings.model_validate({}).nightly
            feeds.append(ScheduledFeed(feed, by_default, has_nightly_source(feed, config)))
    if len(errors) == len(feeds):
        raise next(iter(errors.values()))
    for name, why in errors.items():
        print(f"micad: mend the feed {name}, and start again. {why}", file=sys.stderr)
    return feeds


def _describe_schedule(scheduled: "ScheduledFeed", config: Path | None) -> str:
    """Return where and when a feed's batches are looked for, and whether it lacks a model."""
    feed, times = scheduled.feed, scheduled.nightly
    source = "The database" if times.source else f"Inbox: {times.inbox_folder(config, Path.cwd())}"
    text = f"{source}, at '{times.cron}' ({times.timezone})"
    if not scheduled.has_source:
        text = f"No source of its own. Set `inbox` under [feeds.{feed.name}.nightly]."
    if not feed.current():
        text += f"\nThere is no model yet. Make one with {feed.command('train DATA')}."
    return text if feed.is_default else f"Feed {feed.name}. {text}"
