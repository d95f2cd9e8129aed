"""What `keep.days` removes: old runs, the models of old refits, and history."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from micad.config import InputError
from micad.feedback.recording import record_earlier_runs
from micad.store import history
from micad.store.cases import runs_with_open_cases
from micad.store.database import transaction
from micad.store.files import checksum, discard, files_of, remove, remove_drafts
from micad.store.layout import Workspace
from micad.store.ledger import ledger
from micad.store.model_info import read_info
from micad.store.runs import Run


class Expired:
    """`paths` are older than `days` and may go. `kept` says, by run, why an old one stays."""

    def __init__(self, workspace: Workspace, days: int) -> None:
        self.workspace, self.before = workspace, datetime.now(UTC) - timedelta(days)
        runs = workspace.runs(trainings=True)
        old = [r for r in runs if (r.manifest.scored_at or r.manifest.created) < self.before]
        self.kept = self._reasons(old) if old else {}
        self.runs = [run for run in old if run.name not in self.kept]
        gone = {run.name for run in self.runs}
        staying = {folder.name for folder in workspace.run_folders(trainings=True)} - gone
        uploads = (Path(source).parent for run in self.runs for source in run.manifest.sources)
        early = (f for f in history.files(workspace) if f.stem < f"{self.before:%Y%m%d-%H%M%S}")
        self.paths = [
            *(run.folder for run in self.runs),
            *(each for each in uploads if each.parent == workspace.root / "review/uploads"),
            *self._models([run for run in runs if run.name not in gone]),
            *(file for file in early if file.stem not in staying),
        ]
        self.size = sum(file.stat().st_size for path in self.paths for file in files_of(path))

    def remove(self) -> None:
        for path in self.paths:
            (discard if path.is_dir() else remove)(path)
        for home in ("runs", "trainings", "models"):
            remove_drafts(self.workspace.root / home, deep=False)
        with transaction(self.workspace.root, write=True) as database:
            database.executemany(
                "delete from payments where run = ?", [[r.name] for r in self.runs]
            )

    def line(self) -> str:
        return (
            f"{len(self.runs):,} runs and {len(self.paths) - len(self.runs):,} models or files "
            f"from before {self.before:%Y-%m-%d}, {self.size / 1e6:,.1f} MB in all"
        )

    def _reasons(self, old: list[Run]) -> dict[str, str]:
        record_earlier_runs(self.workspace)
        with ledger(self.workspace) as book:
            waiting = {each.run for each in book.batches.values() if each.waits}
        with transaction(self.workspace.root) as database:
            taken = dict(database.execute("select run, max(taken) from verdicts group by run"))
        undecided = runs_with_open_cases(self.workspace)
        reasons = {
            "it is running": Run.is_held,
            "its batch waits": lambda run: run.name in waiting,
            "it has open cases": lambda run: run.name in undecided,
            "its sheet has verdicts to take in": lambda run: _edited(run) > taken.get(run.name, ""),
        }
        found = ((run, next((why for why, of in reasons.items() if of(run)), "")) for run in old)
        return {run.name: why for run, why in found if why}

    def _models(self, runs: list[Run]) -> list[Path]:
        """Those that `retrain` or `learn` made. The newest stays, so that no number comes twice."""
        versions, found = self.workspace.versions(), []
        used = {v for run in runs for v in (run.manifest.model_version, run.manifest.published)}
        for version in sorted(set(versions[:-1]) - used - {self.workspace.current()}):
            with suppress(InputError):
                info = read_info(folder := self.workspace.model_folder(version))
                if info.origin != "train" and info.created < self.before:
                    found.append(folder)
        return found


def _edited(run: Run) -> str:
    """When someone last wrote in the run's review sheet; empty if nobody did."""
    report = run.manifest.stages.get("report")
    written = report.outputs.get("review.xlsx") if report else None
    sheets = [each for each in run.folder.glob("review*.xlsx") if checksum(each) != written]
    times = (datetime.fromtimestamp(each.stat().st_mtime, UTC).isoformat() for each in sheets)
    return max(times, default="")
