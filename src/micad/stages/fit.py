"""The fit stage. Variables are fitted apart, and meet through files, so they can run anywhere."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock
from uuid import uuid4

import pandas as pd

from micad.config import InputError, parse_settings
from micad.core.parallel import single_threaded
from micad.detectors.fitting import Fit
from micad.detectors.model import Model
from micad.schemas.columns import LABEL, Column
from micad.stages.job import Job, Piece
from micad.stages.request import FITTED
from micad.stages.stage import Stage
from micad.store.files import atomic, read_json, remove, write_json
from micad.store.models import load_model, load_plain, save_model, save_plain
from micad.store.records import read_parts

_PLANNING = Lock()


def _work(job: Job) -> str:
    columns = job.ingested().columns
    wanted = [column.name for column in columns if column.kind != "text"] + [LABEL]
    fit = Fit.begin(lambda: read_parts(job.records, wanted), columns, job.settings)
    kind = job.run.manifest.kind
    if kind == "retrain":
        fit.learnt = load_model(job.stored_model).fitted.learnt
    model = fit_in_pieces(fit, job)
    note = "keeps what was learnt from verdicts" if fit.learnt else ""
    save_model(model, job.run.work / "model", origin=kind, run=job.run.name, note=note)
    records = f"{len(model.reference):,} of {model.records:,} records"
    forgotten = _forgotten(job) if kind == "train" else ""
    return f"{len(model.variables)} variables fitted on {records}{forgotten}"


def _forgotten(job: Job) -> str:
    version = job.workspace.current()
    with suppress(InputError):  # training anew is the remedy for a damaged model
        if version and load_model(job.workspace.model_folder(version)).fitted.learnt:
            return (
                f". This model starts afresh, without what {version} had learnt from verdicts: "
                "`micad learn` learns from them again"
            )
    return ""


def fit_in_pieces(fit: Fit, job: Job) -> Model:
    """Spread a fit over the job's workers, one variable each."""
    remove(job.run.work / "fitting")
    folder = job.run.work / "fitting" / uuid4().hex
    columns = [column.model_dump() for column in fit.columns]
    write_json(
        folder / "fit.json",
        {"columns": columns, "settings": fit.settings.given(), "records": fit.records},
    )
    fit.reference.to_parquet(folder / "reference.parquet", index=False)
    names = [variable.name for variable in fit.variables]
    try:
        with single_threaded():
            job.spread(
                [Piece(name, fit_variable, (folder, k)) for k, name in enumerate(names)],
                threaded=False,
            )
        planned = _planned(folder)
        planned.learnt = fit.learnt
        return planned.finish([load_plain(folder / str(k)) for k in range(len(names))])
    finally:
        _read_fit.cache_clear()
        remove(folder.parent)


def fit_variable(folder: Path, variable: int) -> None:
    """Fit one variable of the reference in `folder`, and leave its models there."""
    with single_threaded():
        part = _planned(folder).plan.fit_variable(variable)
    remove(folder / str(variable))
    with atomic(folder / str(variable)) as draft:
        save_plain(part, draft)


def _planned(folder: Path) -> Fit:
    with _PLANNING:
        fit = _read_fit(folder)
        _ = fit.plan
        return fit


@lru_cache(maxsize=1)
def _read_fit(folder: Path) -> Fit:
    content = read_json(folder / "fit.json")
    columns = [Column.model_validate(column) for column in content["columns"]]
    reference = pd.read_parquet(folder / "reference.parquet")
    return Fit(columns, parse_settings(content["settings"]), reference, content["records"])


FIT = Stage("fit", _work, lambda job: job.settings_of(*FITTED), ("work/model",))
