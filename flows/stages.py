"""The pipeline: the stages of each kind of run, in their order. Each is a task in `tasks/`.

These functions know nothing of Prefect. `pipeline.py` calls them as a flow, and `local.py` with no
server. A stage whose arguments are the same as in an earlier attempt returns its stored result.
"""

from micad.config import CheckSettings, FitSettings, IngestSettings, ModelSettings, Settings
from micad.execution.workers import Workers
from micad.feedback.known import known_records
from micad.flows import inputs
from micad.history.rebuilding import catch_up
from micad.history.remembering import history_of
from micad.nights.superseding import runs_of_same_file
from micad.nights.watermark import mere_watermark
from micad.schemas.stages import (
    CheckedFeed,
    FeedHistory,
    PublishedModel,
    Ranked,
    Records,
    StoredFile,
)
from micad.store.column_choices import choices_of
from micad.store.files import discard
from micad.store.model_info import columns_of_model
from micad.store.models import stored_model
from micad.store.runs import FITTED_MODEL, Run
from micad.store.verdicts import verdicts_of
from micad.tasks.check import run_checks
from micad.tasks.compare import compare
from micad.tasks.export import export
from micad.tasks.fit import fit
from micad.tasks.gather import gather
from micad.tasks.ingest import ingest
from micad.tasks.load_model import load_model
from micad.tasks.peer_groups import peer_groups
from micad.tasks.publish import publish
from micad.tasks.rank import rank
from micad.tasks.report import report


def fit_and_judge(run: Run, settings: Settings, workers: Workers) -> None:
    """`micad run`: fit on a table, and judge that table."""
    records = read_source(run, settings, workers)
    settings = inputs.with_column_choices(run, settings, run.columns())
    master_lists = inputs.master_list_hashes(settings)
    fitted = fit(records, settings.only(FitSettings), master_lists, run, workers)
    ranked = judge(run, settings, workers, records, fitted.model, own=not settings.clean_only)
    _export(run, settings, ranked)


def score(run: Run, settings: Settings, workers: Workers) -> None:
    """`micad score`, and each batch of a night: judge a batch with a stored model."""
    model = stored_model(run.feed, str(run.manifest.model_version))
    columns = columns_of_model(model.path)
    settings = inputs.with_column_choices(run, settings, columns)
    watermark = mere_watermark(columns, settings.nightly.watermark, settings)

    with run.feed.lock("history"):  # one batch at a time, so that each sees all before it
        catch_up(run.feed)
        inputs.note_content(run)
        history = history_of(run, watermark)
        if not run.manifest.is_trial:
            run.save(supersedes=runs_of_same_file(run, history))
        records = read_source(run, settings, workers, model, history)
        records = inputs.beside_todays_history(run, records, model, history, workers)

        earlier = inputs.scored_before(run, but=run.manifest.supersedes)
        older = [other for other in earlier if other.name < history.arrived]
        checked = load_model(
            records,
            model,
            inputs.as_batches(older),
            inputs.last_feed_check(older),
            inputs.day_of_arrival(run, settings),
            settings.holidays,
            run,
            workers,
        )
        run.save(day=checked.day, incidents=checked.incidents)
        ranked = judge(run, settings, workers, records, model, checked, earlier, history)
    _export(run, settings, ranked)


def train(run: Run, settings: Settings, workers: Workers) -> None:
    """`micad train`: fit on a table, and store the model as the feed's next version."""
    records = read_source(run, settings, workers)
    settings = inputs.with_column_choices(run, settings, run.columns())
    master_lists = inputs.master_list_hashes(settings)
    fitted = fit(records, settings.only(ModelSettings), master_lists, run, workers)
    published = publish(fitted.model, records, None, run, workers)
    run.manifest.model_version = published.version
    _keep_model_once(run, published)


def retrain(run: Run, settings: Settings, workers: Workers) -> None:
    """`micad retrain`: fit on recent batches, and make that model current if it is no worse."""
    former = stored_model(run.feed, str(run.manifest.model_version))
    with run.feed.lock("history"):
        catch_up(run.feed)
        window = inputs.retraining_window(run, settings.nightly.retrain_window)
        records = gather(window, former, history_of(run), verdicts_of(run.feed), run)
    run.save(rows={"read": records.read, "rejected": 0})
    master_lists = inputs.master_list_hashes(settings)
    fitted = fit(records, settings.only(ModelSettings), master_lists, run, workers, former)
    comparison = compare(records.set_aside, former, fitted.model, run.folder)
    _keep_model_once(run, publish(fitted.model, None, comparison, run, workers))


def read_source(
    run: Run,
    settings: Settings,
    workers: Workers,
    model: StoredFile | None = None,
    history: FeedHistory | None = None,
) -> Records:
    """Return the run's records: from its source, or as it read them before that moved on."""
    if history is None:
        inputs.note_content(run)
    if inputs.has_source_moved_on(run):
        return ingest.keep(inputs.records_read_before(run))
    source = inputs.source_of(run, settings)
    choices = [] if model else choices_of(run.feed)
    reading = settings.only(IngestSettings)
    records = ingest(source, reading, model, history, choices, run.folder, workers)
    counts = {"read": records.read, "rejected": records.rejected}
    run.save(input_hash=records.content, rows=run.manifest.rows | counts)
    return records


def judge(
    run: Run,
    settings: Settings,
    workers: Workers,
    records: Records,
    model: StoredFile,
    checked: CheckedFeed | None = None,
    earlier: list[Run] | None = None,
    history: FeedHistory | None = None,
    *,
    own: bool = False,
) -> Ranked:
    """Take records through the stages from the checks to the report, and return them ranked.

    Args:
        checked: The batch's feed check. A table that is judged against itself has none.
        earlier: The feed's batches before this one; likewise.
        history: The feed's records before this batch; likewise.
        own: Whether the model was fitted on these records.
    """
    folder, broken = run.folder, checked.broken if checked else []
    in_force = inputs.with_exceptions_in_force(run, settings, run.columns())
    master_lists = inputs.master_list_hashes(settings)
    continued = inputs.continuations(run, records, model, history, broken)
    model = (checked and checked.reduced_model) or model

    peers = peer_groups(records, model, folder, workers)
    findings = run_checks(
        records,
        model,
        in_force.only(CheckSettings),
        master_lists,
        history,
        broken,
        [case for case in continued.cases if case.changes],
        folder,
        workers,
        own=own,
    )
    known, facts = known_records(run), inputs.facts_of(run, earlier)
    ranked = rank(
        records,
        model,
        peers,
        findings,
        checked,
        in_force,
        known,
        continued,
        facts,
        folder,
        workers,
        own=own,
    )
    run.save(rows=ranked.rows)
    budget, supersedes = settings.review_budget, run.manifest.supersedes
    report(ranked, records, model, history, broken, continued.cases, budget, supersedes, run)
    return ranked


def _export(run: Run, settings: Settings, ranked: Ranked) -> None:
    """Do the stage `export`, if the run has it."""
    if settings.publish.url and not run.manifest.is_trial:
        export(ranked, settings.publish, run.manifest.supersedes, run)


def _keep_model_once(run: Run, published: PublishedModel) -> None:
    """Note the version that the run's model became, and remove the run's own copy of it."""
    run.save(published=published.version)
    discard(run.folder / FITTED_MODEL)


PIPELINES = {"run": fit_and_judge, "score": score, "train": train, "retrain": retrain}
