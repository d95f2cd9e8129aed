"""What `keep.days` removes of a feed: old runs, the models of old refits, and history."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from micad.config import InputError
from micad.history.rebuilding import catch_up_with_all
from micad.schemas.stages import HistoryEntry
from micad.store import batches, history, parties
from micad.store.cases import runs_with_open_cases
from micad.store.feeds import Feed
from micad.store.files import checksum, discard, files_of, remove, remove_drafts
from micad.store.model_info import read_info
from micad.store.runs import REVIEW_SHEET, Run


class Expired:
    """What a feed holds that is older than `days`. Nothing goes before `remove` is called.

    Attributes:
        before: The moment before which things are old.
        runs: The old runs that may go.
        kept: Why each of the other old runs stays, by its name.
        paths: All files and folders that may go.
        size: Their size in bytes.
    """

    def __init__(self, feed: Feed, days: int) -> None:
        self.feed = feed
        self.before = datetime.now(UTC) - timedelta(days)
        catch_up_with_all(feed.workspace)
        runs = feed.runs(trainings=True)
        old = [
            run for run in runs if (run.manifest.scored_at or run.manifest.created) < self.before
        ]
        self.kept = self._reasons_to_keep(old) if old else {}
        self.runs = [run for run in old if run.name not in self.kept]
        staying = {run.name for run in runs if run not in self.runs}
        self._entries = self._old_entries(staying)
        self.paths = [
            *(run.folder for run in self.runs),
            *self._uploads(),
            *self._models(staying=[run for run in runs if run not in self.runs]),
            *(history.folder_of(feed.folder("history"), entry) for entry in self._entries),
            *self._files_of_format_2(staying),
        ]
        self.size = sum(file.stat().st_size for path in self.paths for file in files_of(path))

    def remove(self) -> None:
        """Delete all that has expired, and what killed processes left behind."""
        if self._entries:
            self._forget_entries()
        for path in self.paths:
            if path.is_dir():
                discard(path)
            else:
                remove(path)
        for parent in ("runs", "trainings", "models"):
            remove_drafts(self.feed.root / parent, deep=False)
        with self.feed.workspace.database(write=True) as database:
            parties.forget_runs(database, self.feed.name, [run.name for run in self.runs])

    @property
    def message(self) -> str:
        """How much has expired, in one line."""
        return (
            f"{len(self.runs):,} runs and {len(self.paths) - len(self.runs):,} models or files "
            f"from before {self.before:%Y-%m-%d}, {self.size / 1e6:,.1f} MB in all"
        )

    def _reasons_to_keep(self, old: list[Run]) -> dict[str, str]:
        """Return why each of the old runs that has to stay does, by its name."""
        with self.feed.workspace.database() as database:
            waiting = {batch.run for batch in batches.waiting(database, [self.feed.name])}
            last_verdicts = database.pairs("select run, max(taken) from verdicts group by run")
            undecided = runs_with_open_cases(database)
        reasons = {}
        for run in old:
            if run.is_held():
                reasons[run.name] = "it is running"
            elif run.name in waiting:
                reasons[run.name] = "its batch waits"
            elif run.name in undecided:
                reasons[run.name] = "it has open cases"
            elif _sheet_edited_at(run) > last_verdicts.get(run.name, ""):
                reasons[run.name] = "its sheet has verdicts to take in"
        return reasons

    def _uploads(self) -> list[Path]:
        """Return the folders of the files that were uploaded in the app for the runs that go."""
        uploads = self.feed.workspace.root / "review/uploads"
        folders = [Path(source).parent for run in self.runs for source in run.manifest.sources]
        return [folder for folder in folders if folder.parent == uploads]

    def _models(self, staying: list[Run]) -> list[Path]:
        """Return the old models that `retrain` or `learn` made, and that nothing uses."""
        in_use = {self.feed.current()}
        for run in staying:
            in_use |= {run.manifest.model_version, run.manifest.published}
        folders = []
        for version in self.feed.versions()[:-1]:  # the newest stays, so no number comes twice
            with suppress(InputError):
                folder = self.feed.model_folder(version)
                info = read_info(folder)
                if version not in in_use and info.origin != "train" and info.created < self.before:
                    folders.append(folder)
        return folders

    def _old_entries(self, staying: set[str]) -> list[HistoryEntry]:
        """Return the entries whose runs go or have gone, and whose records no longer come."""
        with self.feed.workspace.database() as database:
            entries = history.entries(database, self.feed.name)
            last_seen = history.last_seen(database, self.feed.name)
        old = [entry for entry in entries if last_seen[entry.number] < self.before.isoformat()]
        return [entry for entry in old if entry.run not in staying]

    def _forget_entries(self) -> None:
        """Take the old entries out of the history, with all that was worked out from them."""
        with self.feed.lock("history"):
            numbers = [entry.number for entry in self._entries]
            for file in history.cache_folder(self.feed.folder("history")).glob("*/*.arrow"):
                if not set(numbers).isdisjoint(history.entries_in_cached(file)):
                    remove(file)
            with self.feed.workspace.database(write=True) as database:
                history.delete_entries(database, self.feed.name, numbers)

    def _files_of_format_2(self, staying: set[str]) -> list[Path]:
        """Return the old files of that format's history whose runs go, or have gone."""
        limit = f"{self.before:%Y%m%d-%H%M%S}"  # a run's name starts with its time
        files = history.files_of_format_2(self.feed.folder("history"))
        return [file for file in files if file.stem < limit and file.stem not in staying]


def _sheet_edited_at(run: Run) -> str:
    """Return when someone last wrote in the run's review sheet, as ISO text; empty if never."""
    report = run.manifest.stages.get("report")
    as_written = report.outputs.get(REVIEW_SHEET) if report else None
    edited = [sheet for sheet in run.folder.glob("review*.xlsx") if checksum(sheet) != as_written]
    times = [datetime.fromtimestamp(sheet.stat().st_mtime, UTC).isoformat() for sheet in edited]
    return max(times, default="")
