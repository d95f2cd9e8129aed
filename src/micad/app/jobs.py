"""Long work that a page starts. Each is a command in its own process, so that pages stay quick."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread

from micad.store.layout import Workspace


@dataclass
class Job:
    """`status` is None until the command ends. `said` is the last of its output."""

    status: int | None = None
    said: str = ""


class Jobs(dict[tuple[str, ...], Job]):
    """The latest job for each command line. One runs at a time."""

    def __init__(self, workspace: Workspace, config: Path | None) -> None:
        self._place = [f"--out={workspace.root}", *([f"--config={config}"] if config else [])]
        self._turn = Lock()

    def start(self, *command: str) -> None:
        if command not in self or self[command].status is not None:
            self[command] = Job()
            Thread(target=self._run, args=(command, self[command]), daemon=True).start()

    def _run(self, command: tuple[str, ...], job: Job) -> None:
        line = [sys.executable, "-P", "-m", "micad", *command, *self._place]
        with self._turn:
            done = subprocess.run(
                line, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            )
        lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
        job.said = lines[-1].removeprefix("micad: ") if lines else "The command was stopped."
        job.status = done.returncode
