"""Write `format-N.zip`: a small synthetic workspace with every kind of stored thing.

Run it once for each new format version, and never again for a released one.
"""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from micad.review.intake import take_in
from micad.review.learning import Learning
from micad.stages.attempt import attempt, stages_of
from micad.stages.stage import perform
from micad.synthetic import claims
from micad.workspace.layout import Workspace
from micad.workspace.model_info import FORMAT_VERSION

COLUMNS = [
    "claim_id",
    "provider",
    "treatment",
    "injured_on",
    "claimed_on",
    "bill",
    "medicines",
    "fee",
    "total",
]


def do(workspace, kind, source, **options):
    run = workspace.new_run(kind, [source.name], options=options)

    def in_turn(pieces, *, threaded):
        for piece in pieces:
            piece.function(*piece.arguments)

    with attempt(workspace, run, in_turn) as job:
        for stage in stages_of(run):
            perform(stage, job, [])


def make(folder):
    workspace, batch = Workspace(folder / "out"), folder / "batch.csv"
    table = claims(160, fault_share=0.03)[0][COLUMNS]
    table.assign(provider=[f"P{k % 8}" for k in range(160)]).to_csv(batch, index=False)
    do(workspace, "train", batch, method="classic", ignore=COLUMNS[1:5] + COLUMNS[7:])
    do(workspace, "score", batch)
    detectors = {name: {} for name in ("boxplot", "grubbs", "dbscan", "lof", "rare_values")}
    do(workspace, "train", batch, entity="provider", detectors=detectors)
    do(workspace, "score", batch)
    verdicts = np.where(np.arange(160) % 8 == 3, "anomaly", "normal")
    pd.DataFrame({"claim_id": table["claim_id"], "verdict": verdicts}).to_csv(
        folder / "verdicts.csv", index=False
    )
    take_in(workspace, folder / "verdicts.csv")
    for step in Learning(workspace).steps().values():
        step()
    do(workspace, "score", batch)
    for name in ("trainings", "staging"):
        shutil.rmtree(workspace.root / name)


if __name__ == "__main__":
    name = Path(__file__).absolute().with_name(f"format-{FORMAT_VERSION}")
    with TemporaryDirectory() as scratch, chdir(scratch):
        make(Path(scratch))
        shutil.make_archive(str(name), "zip", scratch)
