"""The commands that list a workspace's models and runs."""

from collections.abc import Sequence

from cyclopts import App

from micad.cli.options import HERE, Place

models = App(name="models", help="List the model versions, or go back to one.")


@models.default
def list_models(*, place: Place = HERE) -> None:
    """List the model versions. The current one is marked."""
    from micad.config import InputError
    from micad.store.model_info import read_info

    workspace, rows = place.workspace(), []
    for version in workspace.versions():
        mark = "current" if version == workspace.current() else ""
        try:
            info = read_info(workspace.model_folder(version))
        except InputError as error:
            rows.append([version, mark, "", "", "", str(error)])
        else:
            made = f"{info.created:%Y-%m-%d %H:%M}"
            rows.append([version, mark, made, info.origin, f"{info.records:,}", info.note])
    header = ["version", "", "made (UTC)", "by", "records", ""]
    _print_table(header, rows, "No model yet. Make one with `micad train DATA`.")


@models.command
def use(version: str, /, *, place: Place = HERE) -> None:
    """Make a stored version the current model."""
    from micad.store.model_info import read_info

    workspace = place.workspace()
    read_info(workspace.model_folder(version), verify=True)
    workspace.make_current(version)
    print(f"Model {workspace.current()} is now current.")


def runs(*, place: Place = HERE) -> None:
    """List the runs, with their state, row counts and flags."""
    from micad.config import InputError
    from micad.core.escaping import terminal_text
    from micad.store.runs import Run

    counts, rows = ["read", "scored", "rejected", "flagged"], []
    for folder in place.workspace().run_folders(trainings=True):
        try:
            run = Run(folder)
        except InputError as error:
            rows.append([folder.name, "", "damaged", *[""] * (len(counts) + 1), str(error)])
            continue
        manifest = run.manifest
        if manifest.kind in ("run", "score") or manifest.state != "completed":
            figures = [f"{manifest.rows[n]:,}" if n in manifest.rows else "" for n in counts]
            note = run.superseded or manifest.error or "feed incident" * bool(manifest.incidents)
            about = [run.name, manifest.kind, run.state, manifest.model_version or ""]
            rows.append([*about, *figures, terminal_text(note)[:300]])
    _print_table(["run", "kind", "state", "model", *counts, ""], rows, "No run yet.")


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]], otherwise: str) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows)]
    print("\n".join(lines) if rows else otherwise)
