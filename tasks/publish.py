"""The publish stage: store a run's model as a version, and make it current if it may be."""

from contextlib import suppress

from micad.config import InputError
from micad.execution.stage import stage
from micad.model_files import load_model
from micad.schemas.stages import FeedHistory, ModelComparison, PublishedModel, StoredFile
from micad.scoring.history import remember_reference
from micad.store import history
from micad.store.feeds import Feed
from micad.store.files import stored_file, write_json
from micad.store.model_info import read_info
from micad.store.models import add_version
from micad.store.runs import Run


@stage("publish")
def publish(model: StoredFile, comparison: ModelComparison | None, run: Run) -> PublishedModel:
    """Return the version that the model became.

    Args:
        comparison: How a retrained model did beside the current one. Without it, the model becomes
            current unless another was asked for after it.
    """
    feed, outcome, quality = run.feed, run.work / "published.json", run.work / "quality.json"
    write_json(quality, load_model(model.path).fitted.quality)
    _keep_outgoing_reference(run)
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


def _keep_outgoing_reference(run: Run) -> None:
    """Add what the last model was trained on to the feed's history, under that training's run.

    A retrained model's reference is made of scored batches, which are there already. One that has
    learnt from verdicts has the reference of the model before it.
    """
    feed = run.feed
    with suppress(InputError):  # a model is damaged
        for folder in map(feed.model_folder, reversed(feed.versions())):
            info = read_info(folder)
            if info.origin == "learn" or info.run == run.name:
                continue
            if info.origin == "train" and info.run:
                place = FeedHistory(
                    folder=history.folder_of(feed), runs=[], run=info.run, today=info.created.date()
                )
                remember_reference(load_model(folder), place)
            return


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
