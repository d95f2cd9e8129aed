"""Long work that a page starts. Each is a command in its own process, so that pages stay quick."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread

from micad.store.workspace import Workspace

Command = tuple[str, ...]  # the words after `micad`


@dataclass
class Job:
    """A command's exit `status`, which is None until it ends, and the `last_line` of its output."""

    status: int | None = None
    last_line: str = ""


class Jobs:
    """Runs micad's commands in the background, one at a time."""

    def __init__(self, workspace: Workspace, config: Path | None) -> None:
        self._options = [f"--out={workspace.root}", *([f"--config={config}"] if config else [])]
        self._latest: dict[Command, Job] = {}
        self._turn = Lock()

    def latest(self, *command: str) -> Job | None:
        """Return the last job that was started with these words, if any was."""
        return self._latest.get(command)

    def start(self, *command: str, after: Sequence[Command] = ()) -> None:
        """Start a command, unless the same one is still going. Those `after` must succeed first."""
        last = self.latest(*command)
        if last is None or last.status is not None:
            self._latest[command] = job = Job()
            Thread(target=self._run, args=([*after, command], job), daemon=True).start()

    def _run(self, commands: list[Command], job: Job) -> None:
        """Do the commands in order until one fails, and note in the job how the last one ended."""
        with self._turn:
            for command in commands:
                line = [sys.executable, "-P", "-m", "micad", *command, *self._options]
                done = subprocess.run(
                    line, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
                )
                if done.returncode:
                    break
        lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
        job.last_line = lines[-1].removeprefix("micad: ") if lines else "The command was stopped."
        job.status = done.returncode
