"""The workspace: the folder that holds every feed's runs and models, and the one database."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock

from micad.config import DEFAULT_FEED, InputError, suggestion
from micad.config.files import check_feed_name
from micad.store.database import Database, transaction
from micad.store.feeds import Feed
from micad.store.files import FORMAT_VERSION, read_text, write_text
from micad.store.runs import Run

FORMAT_FILE = "format-version"


class Workspace:
    """A folder that only its owner can read. Opening one of an earlier format migrates it."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).expanduser().absolute()
        if self.stored_format() > FORMAT_VERSION:
            raise InputError(f"The workspace {self.root} is of a newer micad. Upgrade micad.")
        if self.stored_format() < FORMAT_VERSION:
            from micad.store.migrations import migrate  # which loads pandas

            migrate(self)

    def stored_format(self) -> int:
        """Return the format version of what the workspace holds; the current one if it is empty."""
        if version := read_text(self.root / FORMAT_FILE):
            return int(version)
        return 1 if self.feed().is_stored() else FORMAT_VERSION  # format 1 wrote no such file

    def folder(self, name: str) -> Path:
        """Return the folder with this path in the workspace, which is made private if it is new."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.stored_format() == FORMAT_VERSION and not (self.root / FORMAT_FILE).exists():
                write_text(self.root / FORMAT_FILE, f"{FORMAT_VERSION}\n")
            folder = self.root
            for part in Path(name).parts:  # the root may have been there, open to others
                folder /= part
                folder.mkdir(mode=0o700, exist_ok=True)
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise InputError(
                f"Cannot use {self.root} as the workspace: {error.strerror}. Choose another --out."
            ) from None
        return folder

    def lock(self, name: str) -> FileLock:
        """Return a lock between processes, which is released when its holder dies."""
        return FileLock(self.folder("staging") / f"{name}.lock")

    def database(self, *, write: bool = False) -> AbstractContextManager[Database]:
        """Return a context with one transaction on the database of cases, batches and users."""
        return transaction(self.root, write=write)

    def feed(self, name: str = DEFAULT_FEED) -> Feed:
        """Return the feed of this name, whether or not it has stored anything yet."""
        return Feed(self, check_feed_name(name))

    def stored_feeds(self) -> list[Feed]:
        """Return the feeds that have a run or a model: the default one, then the rest by name."""
        names = sorted(folder.name for folder in self.root.glob("feeds/[a-z0-9]*"))
        feeds = [Feed(self, name) for name in dict.fromkeys([DEFAULT_FEED, *names])]
        return [feed for feed in feeds if feed.is_stored()]

    def runs(self, *, trainings: bool = False) -> list[Run]:
        """Return all feeds' runs that can be read, oldest first."""
        runs = [run for feed in self.stored_feeds() for run in feed.runs(trainings=trainings)]
        return sorted(runs, key=lambda run: run.name)

    def run(self, name: str, feeds: list[Feed] | None = None) -> Run:
        """Return the run of this name in one of `feeds`, or in any feed; or raise InputError."""
        feeds = self.stored_feeds() if feeds is None else feeds
        for feed in feeds:
            if run := feed.find_run(name):
                return run
        names = [folder.name for feed in feeds for folder in feed.run_folders(trainings=True)]
        hint = suggestion(name, names) or " `micad runs` lists them."
        raise InputError(f"There is no run '{name}' in {self.root}.{hint}")
