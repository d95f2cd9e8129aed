"""The package as it installs, and the examples in its docs."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from micad import Detector
from micad.model import fitting
from micad.synthetic import claims

ROOT = Path(__file__).parent.parent
HOMES = {
    "src/micad": "micad",
    **{name: f"micad/{name}" for name in ("config", "flows", "schemas", "tasks")},
}


def test_the_wheel_holds_every_source_file_and_only_micad(tmp_path):
    copy = tmp_path / "copy"
    for folder in HOMES:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    sources = {
        f"{home}/{path.relative_to(copy / folder)}"
        for folder, home in HOMES.items()
        for path in (copy / folder).rglob("*")
        if path.is_file()
    }
    build = f"from setuptools.build_meta import build_wheel; build_wheel({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=copy, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name
    } == sources


def test_the_python_examples_run(capsys):
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL
    ):
        exec(example, {})
    assert "expected" in capsys.readouterr().out


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "deployments/README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text())
    ]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_example_of_a_new_check_reaches_the_queue(monkeypatch):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/design.md").read_text(), re.DOTALL
    )
    exec(example, names := {"__name__": __name__})
    monkeypatch.setattr(fitting, "FOR_CALIBRATED", [names["Negative"]])
    history = pd.DataFrame({"balance": np.random.default_rng(0).exponential(5, 2000).round(1)})
    result = Detector().fit(history).score(pd.DataFrame({"balance": [3.0, -0.1]}))
    assert result.rows["flagged"].tolist() == [False, True]
    assert result.findings.query("check == 'negative'")["value"].tolist() == ["-0.1"]


def test_no_compiled_kernel_is_cached_inside_the_package():
    Detector().fit(claims(100)[0])
    assert not list((ROOT / "src").rglob("*.nb[ic]"))
