"""The commands for nightly operation."""

from pathlib import Path

from micad.cli.options import HERE, Place


def serve(*, port: int | None = None, place: Place = HERE) -> None:
    """Start the Prefect server with its UI, and serve the nightly schedule until stopped.

    Parameters
    ----------
    port: The server's port on this machine. The default is prefect.port, or 4200.
    """
    from micad.app import server as app
    from micad.config import given_settings
    from micad.runtime.server import connected

    workspace, config = place.workspace(), place.config_file()
    settings = given_settings(config, {} if port is None else {"prefect": {"port": port}})
    inbox = settings.nightly.inbox_folder(config, Path.cwd())
    if "inbox" not in settings.nightly.model_fields_set:
        inbox.mkdir(mode=0o700, exist_ok=True)
    with (
        connected(workspace, port=settings.prefect.port) as connection,
        app.serving(workspace, config, settings.app),
    ):
        from micad.flows import serve as serving

        def ready() -> None:
            if connection.login:
                print(
                    f"Prefect UI: {connection.url.removesuffix('/api')}  (password: the text in "
                    f"{connection.login})"
                )
            print(f"Review app: {app.one_time_link(workspace)}  (this link logs you in once)")
            print(f"Inbox: {inbox}, at '{settings.nightly.cron}' ({settings.nightly.timezone})")
            if not workspace.current():
                print("There is no model yet. Make one with `micad train DATA`.")
            print("Serving. Ctrl-C stops.", flush=True)

        connection.wait()
        try:
            serving.serve(workspace, config, settings, ready)
        except KeyboardInterrupt:
            print("Stopped.")


def nightly(*, place: Place = HERE) -> None:
    """Score the new files of the inbox once, as the schedule does."""
    from micad.cli.driving import prefect_ready
    from micad.config import InputError

    workspace, config = place.workspace(), place.config_file()
    with prefect_ready(workspace):
        from prefect.exceptions import FailedRun

        from micad.flows import nightly as flows
        from micad.runtime.launch import launch

        try:
            launch(flows.nightly, workspace, config=config and str(config), base=str(Path.cwd()))
        except FailedRun:
            raise InputError(
                "Some files failed. Mend them, then use `micad resume` or `micad nightly`."
            ) from None


def retrain(*, place: Place = HERE) -> None:
    """Fit on recent sound batches, and make that model current if it predicts no worse."""
    from micad.cli.driving import drive
    from micad.tasks.request import open_run

    workspace = place.workspace()
    drive(workspace, lambda: open_run(workspace, "retrain", [], place.config_file(), {}))
