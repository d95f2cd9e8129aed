"""The publish stage: store a run's model as a version, and make it current if it may be."""

from contextlib import suppress

from micad.config import InputError
from micad.execution.stage import stage
from micad.execution.workers import Workers
from micad.history.rebuilding import catch_up
from micad.history.remembering import recognition_for, remember_training
from micad.model_files import load_model
from micad.schemas.stages import ModelComparison, PublishedModel, Records, StoredFile
from micad.store.feeds import Feed
from micad.store.files import stored_file, write_json
from micad.store.model_info import read_info
from micad.store.models import add_version
from micad.store.runs import Run


@stage("publish")
def publish(
    model: StoredFile,
    records: Records | None,
    comparison: ModelComparison | None,
    run: Run,
    workers: Workers,
) -> PublishedModel:
    """Return the version that the model became.

    Args:
        records: A training's table, which joins the feed's history. A retraining's is there.
        comparison: How a retrained model did beside the current one. Without it, the model becomes
            current unless another was asked for after it.
    """
    feed, outcome, quality = run.feed, run.work / "published.json", run.work / "quality.json"
    write_json(quality, load_model(model.path).fitted.quality)
    if records:
        with feed.lock("history"):
            catch_up(feed)
            recognition = recognition_for(model.path, run.columns(), watermark=None)
            remember_training(feed, run.name, records, recognition, workers)
    version = add_version(feed, model.path)
    if comparison:
        # A model that was trained or chosen in the meantime was not the one compared with.
        unchanged = feed.current() in (run.manifest.model_version, version)
        becomes_current, warning = comparison.no_worse and unchanged, ""
    else:
        becomes_current, warning = not _is_overtaken(run), _lost_learning(feed)
    if becomes_current:
        feed.make_current(version)
    write_json(outcome, {"version": version, "current": becomes_current})
    ending = f", and now current{warning}"
    if not becomes_current:
        ending = f"; {feed.current()} stays current"
    return PublishedModel(
        message=f"model {version} stored{ending}",
        version=version,
        outcome=stored_file(outcome),
        quality=stored_file(quality),
    )


def _is_overtaken(run: Run) -> bool:
    """Return True if the current model was asked for after this run's was."""
    with suppress(InputError):  # there is none, or it is damaged
        current = read_info(run.feed.model_folder(run.feed.require_current()))
        return current.run > run.name if current.run else current.created > run.manifest.created
    return False


def _lost_learning(feed: Feed) -> str:
    """Return a warning if the current model has learnt from verdicts, as a new training has not."""
    with suppress(InputError):  # there is none, or it is damaged
        version = feed.require_current()
        if "verdicts.parquet" in read_info(feed.model_folder(version)).files:
            return (
                f". This model starts afresh, without what {version} had learnt from verdicts: "
                f"{feed.command('learn')} learns from them again"
            )
    return ""
