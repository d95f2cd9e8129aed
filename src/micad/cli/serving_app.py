"""The commands that open the review app, and say who may log in to it."""

import sys
from typing import Annotated

from cyclopts import App, Parameter

from micad.cli.options import HERE, THIS_PROJECT, Place, Project

users = App(name="users", help="Say who may log in to the review app.")


def open(
    *,
    port: int | None = None,
    browser: Annotated[bool, Parameter(negative="--no-browser")] = True,
    place: Place = HERE,
) -> None:
    """Open the review app: the cases of all nights, verdicts, exceptions and trends.

    Args:
        port: Its port on this machine. The default is app.port, or 4300 while that is free.
        browser: Whether to open the one-time link in a browser, or only to print it.
    """
    import signal
    import webbrowser
    from contextlib import suppress

    from micad.app.server import one_time_link, serving
    from micad.cli.running import export_verdicts_of_feeds
    from micad.config import shared_settings
    from micad.runtime.server import is_served
    from micad.store.files import is_held

    workspace, config = place.workspace(), place.config_file()
    first_feed = place.chosen_feed().name if place.feed else None
    settings = shared_settings(config, {} if port is None else {"app": {"port": port}}).app

    def show_link(remark: str) -> None:
        link = one_time_link(workspace, first_feed)
        print(f"Review app: {link}\nThis link logs you in once. {remark}", flush=True)
        if browser:
            webbrowser.open(link)

    # A second app would take the first one's address, to which Prefect's links lead.
    if is_served(workspace) or is_held(workspace.lock("app")):
        show_link("The app is running already.")
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        workspace.lock("app"),
        serving(workspace, config, settings) as server,
    ):
        show_link("Ctrl-C stops.")
        while server.is_alive():
            server.join(0.5)  # on Windows, Ctrl-C does not end a wait without a limit
    export_verdicts_of_feeds(workspace.stored_feeds(), config)


@users.command
def add(
    name: str,
    /,
    *,
    feed: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    project: Project = THIS_PROJECT,
) -> None:
    """Add a user, or set a new password. It is asked for, or read from a pipe.

    Args:
        name: The name with which they log in.
        feed: The only feeds that they see. Without it a new user sees all, a known one the same.
    """
    from getpass import getpass

    from micad.config import InputError
    from micad.store.feed_choice import choose_feed
    from micad.store.users import add_user

    workspace, config = project.workspace(), project.config_file()
    feeds = [choose_feed(workspace, config, wanted).name for wanted in feed or []]
    password = getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    if sys.stdin.isatty() and getpass("Again: ") != password:
        raise InputError("The two passwords differ. Try again.")
    workspace.folder("review")  # which marks a new workspace with its format
    limits = add_user(workspace, name, password, feeds)
    print(f"{name} can log in{f', and sees only {_listed(limits)}' if limits else ''}.")


@users.command
def remove(name: str, /, *, place: Place = HERE) -> None:
    """Remove a user, and end their sessions. What they did stays on record."""
    from micad.store.users import remove_user

    remove_user(place.workspace(), name)
    print(f"{name} can no longer log in.")


@users.command(name="list")
def list_users(*, place: Place = HERE) -> None:
    """List the users, with the feeds to which they are limited; or those who see one --feed."""
    from micad.store.users import feeds_of, user_names

    with place.workspace().database() as database:
        names = user_names(database, *([place.chosen_feed().name] if place.feed else []))
        limits = {name: feeds_of(database, name) for name in names}
    lines = [
        f"{name}  (only {_listed(feeds)})" if feeds else name for name, feeds in limits.items()
    ]
    print("\n".join(lines) or "There is no user. `micad users add NAME` adds one.")


def _listed(feeds: list[str]) -> str:
    return ", ".join(feeds)
