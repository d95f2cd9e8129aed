"""Bringing a workspace of an earlier format up to date, by its data alone.

Each step is atomic and can be repeated, and the format's number is written last. So after a kill
the next command carries on, and nothing is seen half migrated. A run's results never change.
"""

import logging

from micad.store.files import FORMAT_VERSION, write_text
from micad.store.migrations import format_1, format_2
from micad.store.workspace import FORMAT_FILE, Workspace

log = logging.getLogger("micad")


def migrate(workspace: Workspace) -> None:
    """Bring the workspace to the current format, unless another process has just done so."""
    with workspace.lock("migration"):
        stored_format = workspace.stored_format()
        if stored_format == FORMAT_VERSION:
            return
        log.warning("Bringing the workspace %s up to format %d.", workspace.root, FORMAT_VERSION)
        format_2.upgrade_database(workspace)
        if stored_format == 1:
            format_1.upgrade_verdicts_and_models(workspace)
        format_2.move_batch_states(workspace.feed())
        format_2.mark_rejected_records(workspace.feed())
        format_2.list_runs_to_remember(workspace.feed())
        write_text(workspace.root / FORMAT_FILE, f"{FORMAT_VERSION}\n")
