"""The tutorial's commands print what it says."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
SAVED_AS = {"csv": "verdicts.csv", "toml": "micad.toml"}


@pytest.mark.server
def test_the_tutorial_is_true(tmp_path, clean_env):
    commands = 0
    for language, text in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if language == "python":
            subprocess.run([sys.executable, "-c", text], cwd=tmp_path, check=True)
        elif language in SAVED_AS:
            (tmp_path / SAVED_AS[language]).write_text(text)
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
            words = shlex.split(command)
            said = subprocess.run(
                [sys.executable, "-m", *words] if words[0] == "micad" else words,
                cwd=tmp_path,
                env={**clean_env, "PYTHONUNBUFFERED": "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ).stdout
            pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
            assert re.fullmatch(pattern, said, re.DOTALL), said
            commands += 1
    assert commands == 7
