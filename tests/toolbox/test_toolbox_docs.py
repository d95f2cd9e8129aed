"""The example in docs/toolbox.md prints what the page says, and the page lists every setting."""

import re
from pathlib import Path

import pytest

from micad.detectors.toolbox import DETECTORS

PAGE = (Path(__file__).parents[2] / "docs" / "toolbox.md").read_text(encoding="utf-8")


def test_the_example_prints_its_answers(capsys: pytest.CaptureFixture[str]) -> None:
    code, printed = re.findall(r"```\w+\n(.*?)```", PAGE.split("## Example")[1], re.DOTALL)[:2]
    exec(code, {})
    assert capsys.readouterr().out == printed


def test_every_setting_is_on_the_page() -> None:
    for name, detector in DETECTORS.items():
        row = next(line for line in PAGE.splitlines() if line.startswith(f"| `{name}`"))
        assert all(f"`{key}`" in row for key in detector().get_params())
