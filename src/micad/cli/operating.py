"""The commands for nightly operation."""

import sys
from pathlib import Path

from micad.cli.options import HERE, Place


def serve(*, port: int | None = None, place: Place = HERE) -> None:
    """Start the Prefect server with its UI, and serve the nightly schedule until stopped.

    Args:
        port: The server's port on this machine. The default is prefect.port, or 4200.
    """
    from micad.config import given_settings
    from micad.runtime.server import connected

    workspace, config = place.workspace(), place.config_file()
    settings = given_settings(config, {} if port is None else {"prefect": {"port": port}})
    settings.nightly.check_crons()

    from micad.app import server as app

    inbox = settings.nightly.inbox_folder(config, Path.cwd())
    if not {"inbox", "source"} & settings.nightly.model_fields_set:
        inbox.mkdir(mode=0o700, exist_ok=True)
    with (
        connected(workspace, port=settings.prefect.port) as connection,
        app.serving(workspace, config, settings.app),
    ):
        from micad.flows import serve as serving

        def ready() -> None:
            if login := connection.login:
                address = connection.url.removesuffix("/api")
                print(f"Prefect UI: {address}  (password: the text in {login})")
            print(f"Review app: {app.one_time_link(workspace)}  (this link logs you in once)")
            feed = "The database" if settings.nightly.source else f"Inbox: {inbox}"
            print(f"{feed}, at '{settings.nightly.cron}' ({settings.nightly.timezone})")
            if not workspace.current():
                print("There is no model yet. Make one with `micad train DATA`.")
            print("Serving. Ctrl-C stops.", flush=True)

        connection.wait()
        try:
            serving.serve(workspace, config, settings, ready, own_server=bool(connection.login))
        except KeyboardInterrupt:
            print("Stopped.")


def nightly(*, place: Place = HERE) -> None:
    """Score what is new in the inbox or the database once, as the schedule does."""
    from micad.cli.driving import prefect_ready
    from micad.config import InputError

    workspace, config = place.workspace(), place.config_file()
    with prefect_ready(workspace):
        from micad.flows import nightly as flows
        from micad.runtime.launch import launch

        given = {"config": config and str(config), "base": str(Path.cwd())}
        state = launch(flows.nightly, workspace, **given)
    if state.name == "Waiting":
        sys.exit("micad: the night is not done, as a batch waits.")
    if not state.is_completed():
        raise InputError("Some batches failed. Mend them, then use `micad nightly`.")


def retrain(*, place: Place = HERE) -> None:
    """Fit on recent sound batches, and make that model current if it predicts no worse."""
    from micad.cli.driving import drive
    from micad.tasks.request import open_run

    workspace = place.workspace()
    drive(workspace, open_run(workspace, "retrain", [], place.config_file(), {}))


def prune(*, dry_run: bool = False, place: Place = HERE) -> None:
    """Remove the runs, refits and history that are older than keep.days, as each night does.

    Args:
        dry_run: List what would go, and remove nothing.
    """
    from micad.config import given_settings
    from micad.tasks.retention import Expired

    workspace, days = place.workspace(), given_settings(place.config_file()).keep.days
    if days is None:
        print("keep.days is not set, so nothing is removed.")
        return
    expired = Expired(workspace, days)
    for path in expired.paths:
        print(path.relative_to(workspace.root))
    for name, why in expired.kept.items():
        print(f"Kept {name}: {why}.")
    if not dry_run:
        expired.remove()
    print(f"{'Would remove' if dry_run else 'Removed'} {expired.line()}.")
