"""What `keep.days` removes, and what it must not."""

import shutil
from datetime import datetime, timedelta

import pytest

from micad.cli.operating import prune
from micad.cli.options import Place
from micad.feedback.intake import take_in
from micad.nights import retention
from micad.store import history, verdicts
from micad.store.files import checksum


@pytest.fixture
def a_year_on(monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(365)

    monkeypatch.setattr(retention, "datetime", Later)


def test_only_what_is_old_and_decided_goes(project, orders, run_stages, a_year_on, capsys):
    workspace, feed, config = project.workspace, project.feed, project.folder / "micad.toml"
    for seed, name in enumerate(["decided", "open", "sheet"], 1):
        project.drop(f"{name}.csv", orders(seed))
    project.drop("refused.csv", orders(4).drop(columns="total"))
    project.night()
    decided, undecided, sheet, _ = workspace.runs()
    flagged = [case.name for run in (decided, sheet) for case in run.summary().queue]
    lines = ["order_id,verdict", *(f"{name},anomaly" for name in flagged)]
    (project.folder / "verdicts.csv").write_text("\n".join(lines))
    take_in(feed, project.folder / "verdicts.csv")
    (sheet.folder / "review.xlsx").write_bytes(b"a morning of verdicts")
    run_stages(workspace.root, "retrain")
    for version in ("v0003", "v0004"):
        shutil.copytree(feed.model_folder("2"), workspace.root / "models" / version)
    feed.make_current("3")

    def stored():
        return [checksum(workspace.root / name) for name in ("runs", "trainings", "models")]

    before = stored()
    for text, dry_run in (("", False), ("days = 400", False), ("days = 30", True)):
        config.write_text(f"[keep]\n{text}")
        prune(dry_run=dry_run, place=Place(out=workspace.root, config=config))
        assert stored() == before
    assert f"runs/{decided.name}\n" in capsys.readouterr().out

    prune(place=Place(out=workspace.root, config=config))
    assert [run.title.split()[1] for run in workspace.runs(trainings=True)] == [
        "open.csv",
        "sheet.csv",
        "refused.csv",
    ]
    assert feed.versions() == ["v0001", "v0003", "v0004"]
    with workspace.database() as database:
        remembered = [entry.run for entry in history.entries(database, feed.name)]
    assert remembered == [undecided.name, sheet.name]
    assert len(list(feed.root.glob("history/records/*"))) == 2
    cached = feed.root.glob("history/cache/*/*")
    assert {number for file in cached for number in history.entries_in_cached(file)} == {3, 4}
    assert len(verdicts.verdicts_of(feed)) == len(flagged) > 0
    assert project.night()[1] == {"refused.csv": "refused"}
