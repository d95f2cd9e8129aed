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
    from micad.correcting import changes_file, write_corrected
    from micad.store.corrections import accepted_corrections

    chosen = place.finished_run(run)
    changes = write_corrected(chosen, to, accepted_corrections(chosen), auto)
    hint = "" if auto or len(changes) else " With --auto, the confident repairs go in too."
    print(f"Wrote {to}, with {len(changes):,} cells changed. {changes_file(to)} lists them.{hint}")
