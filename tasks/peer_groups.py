"""The peer-groups stage: the published method of clusters, and the toolbox's further detectors."""

from pathlib import Path

from micad.execution.stage import stage
from micad.execution.workers import Workers
from micad.schemas.stages import PeerScores, Records, StoredFile
from micad.scoring.judging import assign_peer_groups
from micad.scoring.parts import Parts
from micad.store.files import remove, stored_file


@stage("peer-groups")
def peer_groups(records: Records, model: StoredFile, folder: Path, workers: Workers) -> PeerScores:
    """Return each record's peer group, its `peer_score`, and the other detectors' scores."""
    parts = Parts.of(records, model, folder / "work/peer-groups")
    remove(parts.folder)
    parts.map(assign_peer_groups, workers)
    return PeerScores(
        message=f"{records.judged:,} records judged",
        parts=stored_file(parts.folder),
    )
