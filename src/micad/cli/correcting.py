"""The command that writes a corrected table."""

from pathlib import Path

from micad.cli.options import HERE, Place


def correct(
    run: str | None = None, /, *, to: Path, auto: bool = False, place: Place = HERE
) -> None:
    """Write a run's table with the corrections that reviewers accepted, and a list of the changes.

    Args:
        run: Its name. Without one, the latest finished run.
        to: The new file. The source is never touched.
        auto: Also put in the repairs of which micad is confident.
    """
    from micad.config import InputError
    from micad.correcting import changes_file, write_corrected
    from micad.store.corrections import accepted

    workspace = place.workspace()
    runs = [workspace.run(run)] if run else workspace.runs()
    runs = [each for each in runs if each.state == "completed" and "scored" in each.manifest.rows]
    if not runs:
        raise InputError("There is no such finished run. `micad runs` lists those there are.")
    changes = write_corrected(workspace, runs[-1], to, accepted(workspace, runs[-1]), auto)
    hint = "" if auto or len(changes) else " With --auto, the confident repairs go in too."
    print(f"Wrote {to}, with {len(changes):,} cells changed. {changes_file(to)} lists them.{hint}")
