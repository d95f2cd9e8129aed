"""Long work that a page starts. Each is a command in its own process, so that pages stay quick."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread

from micad.store.workspace import Workspace


@dataclass
class Job:
    """A command's exit `status`, which is None until it ends, and the `last_line` of its output."""

    status: int | None = None
    last_line: str = ""


class Jobs:
    """Runs micad's commands in the background, one at a time."""

    def __init__(self, workspace: Workspace, config: Path | None) -> None:
        self._options = [f"--out={workspace.root}", *([f"--config={config}"] if config else [])]
        self._latest: dict[tuple[str, ...], Job] = {}
        self._turn = Lock()

    def latest(self, *command: str) -> Job | None:
        """Return the last job that was started with these words, if any was."""
        return self._latest.get(command)

    def start(self, *command: str) -> None:
        """Start a command, unless the same one is still going."""
        last = self.latest(*command)
        if last is None or last.status is not None:
            self._latest[command] = job = Job()
            Thread(target=self._run, args=(command, job), daemon=True).start()

    def _run(self, command: tuple[str, ...], job: Job) -> None:
        line = [sys.executable, "-P", "-m", "micad", *command, *self._options]
        with self._turn:
            done = subprocess.run(
                line, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            )
        lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
        job.last_line = lines[-1].removeprefix("micad: ") if lines else "The command was stopped."
        job.status = done.returncode
