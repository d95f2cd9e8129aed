"""The commands that open the review app, and say who may log in to it."""

import sys
from typing import Annotated

from cyclopts import App, Parameter

from micad.cli.options import HERE, Place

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
    from micad.cli.driving import export_verdicts
    from micad.config import given_settings

    workspace, config = place.workspace(), place.config_file()
    settings = given_settings(config, {} if port is None else {"app": {"port": port}}).app
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(workspace, config, settings) as server:
        link = one_time_link(workspace)
        print(f"Review app: {link}\nThis link logs you in once. Ctrl-C stops.", flush=True)
        if browser:
            webbrowser.open(link)
        server.join()
    export_verdicts(workspace, config)


@users.command
def add(name: str, /, *, place: Place = HERE) -> None:
    """Add a user, or set a new password. It is asked for, or read from a pipe."""
    from getpass import getpass

    from micad.config import InputError
    from micad.store import users as store

    password = getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    if sys.stdin.isatty() and getpass("Again: ") != password:
        raise InputError("The two passwords differ. Try again.")
    store.add(place.workspace().folder("review").parent, name, password)
    print(f"{name} can log in.")


@users.command
def remove(name: str, /, *, place: Place = HERE) -> None:
    """Remove a user, and end their sessions. What they did stays on record."""
    from micad.store import users as store

    store.remove(place.workspace().root, name)
    print(f"{name} can no longer log in.")


@users.command(name="list")
def names(*, place: Place = HERE) -> None:
    """List the users."""
    from micad.store import users as store
    from micad.store.database import transaction

    with transaction(place.workspace().root) as database:
        print(
            "\n".join(store.names(database)) or "There is no user. `micad users add NAME` adds one."
        )
