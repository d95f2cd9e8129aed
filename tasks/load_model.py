"""The load-model stage: check a batch against the model's reference, and spare broken columns."""

from datetime import date

import pandas as pd

from micad import model_files
from micad.core.sampling import uniform_hash
from micad.execution.stage import stage
from micad.execution.workers import Workers
from micad.model.model import Model
from micad.model.recipes import without_variables
from micad.monitoring.calendar import monthly_peak, usual_rows
from micad.monitoring.feed import MIN_ROWS, FeedCheck, check_feed
from micad.monitoring.holidays import holidays_of
from micad.schemas.columns import own_columns
from micad.schemas.feed import Incident
from micad.schemas.stages import CheckedFeed, Records, ScoredBatch, StoredFile
from micad.scoring.fitting import fit_on_workers
from micad.store.files import read_json, remove, stored_file, stored_file_if_any, write_json
from micad.store.records import read_parts
from micad.store.runs import FITTED_MODEL, Run
from micad.store.stage_files import FEED_CHECK, description_of

_SAMPLE_CELLS = 1_000_000  # of the batch, which bounds the feed check's time and memory
_TRIAL_ROWS = 2000  # judged on trial; they give a share to within about 1%
_FLOOD_SHARE = 0.4  # of the records: so many wrong values in one column are no single errors
_DAYS_OF_A_NIGHT = 3  # a Monday's batch holds the weekend too


@stage("load-model")
def load_model(
    records: Records,
    stored_model: StoredFile,
    earlier: list[ScoredBatch],
    last_check: StoredFile | None,
    arrived: date,
    region: str | None,
    run: Run,
    workers: Workers,
) -> CheckedFeed:
    """Return the batch's feed incidents; and, if a column is broken, the model without it.

    Args:
        earlier: The feed's batches before this one, whose sizes say what size is usual.
        last_check: The feed check of the last of those, by which a trend is told from a jump.
        arrived: The day on which the batch came. It counts where no date in it says otherwise.
        region: Whose public holidays apply, if any do.
    """
    model, ingested = model_files.load_model(stored_model.path), description_of(records)
    delivered = ingested.accepted + ingested.unchanged
    sample = _sample_of(records, model.recipe.variables, ingested.accepted)
    own = sorted(c.name for c in own_columns(model.recipe.columns) if c.role == "variable")
    day = _day_of_records(sample[own]) or arrived
    check = check_feed(
        model.recipe.reference[own],
        sample[own],
        rows=delivered,
        usual_rows=_nearest_usual_size(earlier, model.recipe.reference, day, delivered, region),
        strays=ingested.strays,
        last=FeedCheck.model_validate(read_json(last_check.path)) if last_check else None,
    )
    if not any(incident.column for incident in check.incidents):
        check.incidents += _floods(model, sample)

    reduced = run.folder / FITTED_MODEL
    remove(reduced)
    if broken := [incident.column for incident in check.incidents if incident.column]:
        recipe = without_variables(model.recipe, broken, "broken in this batch")
        refitted = fit_on_workers(recipe, workers, scratch=run.work / "fitting")
        model_files.save_model(refitted, reduced, origin="score", run=run.name)
    write_json(run.folder / FEED_CHECK, check.model_dump(mode="json"))
    verdict = " ".join(incident.public for incident in check.incidents) or "The feed is sound."
    return CheckedFeed(
        message=f"model {stored_model.path.name}. {verdict}",
        check=stored_file(run.folder / FEED_CHECK),
        reduced_model=stored_file_if_any(reduced),
        broken=broken,
        incidents=len(check.incidents),
        day=day,
    )


def _sample_of(records: Records, variables: list[str], count: int) -> pd.DataFrame:
    """Return a random sample of the `count` records, or all of a small batch."""
    share = max(_SAMPLE_CELLS / len(variables), _TRIAL_ROWS) / max(count, 1)
    start, samples = 0, []
    for part in read_parts(records.table.path, variables):
        samples.append(part[uniform_hash(start, len(part)) < share])
        start += len(part)
    return pd.concat(samples, ignore_index=True)


def _floods(model: Model, sample: pd.DataFrame) -> list[Incident]:
    """Return an incident for each column that the model blames in record after record.

    Such a column is broken in a way that no rule of the feed check names.
    """
    sample = sample.drop_duplicates()
    sample = sample[uniform_hash(0, len(sample)) < _TRIAL_ROWS / max(len(sample), 1)]
    names = model.recipe.variables
    if len(sample) < MIN_ROWS or len(names) < 2 or model.recipe.settings.method == "classic":
        return []
    blamed = model.batch(sample).judgement.contributions > model.fitted.ranker.threshold
    floods = []
    for name, share in zip(names, blamed.mean(axis=1), strict=True):
        if share >= _FLOOD_SHARE:
            text = f"'{name}' disagrees with the other values, or with the reference, "
            text += f"in {share:.0%} of the records."
            floods.append(Incident(column=name, kind="flood", message=text, public=text))
    return floods if len(floods) < len(names) else []


def _day_of_records(sample: pd.DataFrame) -> date | None:
    """Return the middle day of the first date column that spans one night, if any does."""
    for _, dates in sample.select_dtypes("datetime").dropna(axis=1, how="all").items():
        first, middle, last = dates.quantile([0.1, 0.5, 0.9])
        if (last - first).days <= _DAYS_OF_A_NIGHT:
            return middle.date()
    return None


def _nearest_usual_size(
    earlier: list[ScoredBatch], reference: pd.DataFrame, day: date, rows: int, region: str | None
) -> float | None:
    """Return the size nearest to `rows` that is usual for this day; None if no size is yet."""
    sizes = [(batch.day, batch.delivered) for batch in earlier]
    usual = usual_rows(sizes, day, holidays_of(region))
    if usual is None:
        return None
    # A monthly peak may show in the batches so far, or in any of the reference's dates.
    days = pd.DatetimeIndex([batch.day for batch in earlier])
    counts = [pd.Series([batch.delivered for batch in earlier], days)]
    for _, dates in reference.select_dtypes("datetime").items():
        counts.append(dates.dt.normalize().value_counts())
    peak = max(monthly_peak(by_day, day) for by_day in counts)
    return min(max(rows, usual.low), usual.high * peak)
