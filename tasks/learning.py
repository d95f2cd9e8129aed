"""The stages of learning from verdicts. They have no run, so they hand on results in memory."""

from dataclasses import dataclass

import pandas as pd

from micad.config import Settings, over_model, parse_settings
from micad.data.keys import KnownRecords
from micad.execution.stage import stage
from micad.feedback.delong import RankingComparison
from micad.feedback.training import MIN_VERDICTS_OF_EACH, TooFewVerdicts, TrainingSet
from micad.model.model import Model
from micad.model_files import load_model, save_model
from micad.store.feeds import Feed
from micad.store.files import remove
from micad.store.models import add_version
from micad.store.runs import FITTED_MODEL
from micad.store.verdicts import verdicts_of


@dataclass(frozen=True)
class GatheredVerdicts:
    """The verdicts to learn from, with the model that learns.

    Attributes:
        origin: That model in words, as in `model v0002`.
        current: The feed's current version when learning began.
        note: A sentence on the verdicts that could not be used, or nothing.
    """

    training_set: TrainingSet
    origin: str
    current: str | None
    note: str
    message: str


@dataclass(frozen=True)
class Leaks:
    """The variables that give the verdict away, each with the sign of it."""

    signs: dict[str, str]
    message: str


@dataclass(frozen=True)
class CrossValidation:
    """How well held-out verdicts are ranked before learning and after it."""

    comparison: RankingComparison
    message: str


@dataclass(frozen=True)
class LearntModel:
    """The model that has learnt from all verdicts, and each variable's importance to it."""

    model: Model
    importances: dict[str, float]
    message: str


@dataclass(frozen=True)
class StoredVersion:
    """The version that the learnt model became; None if it did not win."""

    version: str | None
    message: str


@stage("gather-verdicts")
def gather_verdicts(feed: Feed, settings: Settings) -> GatheredVerdicts:
    """Return the feed's verdicts, or raise TooFewVerdicts if they are too few for a model."""
    verdicts = KnownRecords(verdicts_of(feed))
    if not verdicts.count_verdicts():
        raise TooFewVerdicts(
            f"There is no verdict in {feed.root}. Learning needs at least {MIN_VERDICTS_OF_EACH}"
            " of each kind, 'anomaly' and 'normal'. Take them in with `micad review FILE`."
        )
    current = feed.current()
    if current:
        origin, model = f"model {current}", load_model(feed.model_folder(current))
    else:
        origin, model = _model_of_reviewed_run(feed, verdicts)
    table = verdicts.labelled_records(model.recipe.columns)
    unusable = verdicts.count_verdicts() - len(table)
    note = f" {unusable:,} verdicts lack variables of the model, or were given twice."
    note = note if unusable else ""
    learning = over_model(settings, model.recipe.settings.given()).learning
    try:
        training_set = TrainingSet(model, table, learning)
    except TooFewVerdicts as error:
        raise TooFewVerdicts(f"{error}{note}") from None
    message = f"{len(training_set.table):,} verdicts"
    return GatheredVerdicts(training_set, origin, current, note, message)


@stage("find-leaks")
def find_leaks(training_set: TrainingSet) -> Leaks:
    """Return the fields that were filled in after the verdict, which learning leaves out."""
    return Leaks(training_set.leaks, f"{len(training_set.leaks)} fields give the verdict away")


@stage("cross-validate")
def cross_validate(training_set: TrainingSet) -> CrossValidation:
    """Return whether learning ranks verdicts that it has not seen better than before."""
    before, after = training_set.comparison.auroc
    return CrossValidation(training_set.comparison, f"AUROC {before:.3f} before, {after:.3f} after")


@stage("fit")
def fit_on_verdicts(training_set: TrainingSet) -> LearntModel:
    """Return the model that has learnt from all the verdicts."""
    model, importances = training_set.fitted
    return LearntModel(model, importances, f"{len(importances)} variables weighed")


@stage("publish")
def publish_if_won(
    learnt: LearntModel, validation: CrossValidation, verdicts: GatheredVerdicts, feed: Feed
) -> StoredVersion:
    """Store the learnt model and make it current, if it won the cross-validation."""
    if not validation.comparison.won:
        return StoredVersion(None, "no model stored")
    before, after = validation.comparison.auroc
    note = f"{len(verdicts.training_set.table):,} verdicts, AUROC {before:.3f} to {after:.3f}"
    with feed.lock("learning"):
        folder = feed.folder("staging") / "learnt"
        remove(folder)
        save_model(learnt.model, folder, origin="learn", note=note)
        version = add_version(feed, folder)
        # A model that was trained or chosen in the meantime was not the one compared with.
        if feed.current() == verdicts.current:
            feed.make_current(version)
        remove(folder)
    return StoredVersion(version, f"model {version} stored")


def _model_of_reviewed_run(feed: Feed, verdicts: KnownRecords) -> tuple[str, Model]:
    """Return the model of the newest `micad run` with a reviewed record, and its name in words."""
    runs = [
        run
        for run in feed.runs_to_search()
        if run.manifest.kind == "run" and run.manifest.state == "completed"
        if (run.folder / FITTED_MODEL).exists()
    ]
    if not runs:
        raise TooFewVerdicts(
            f"There is no model in {feed.root} to learn with. "
            f"Make one with {feed.command('train DATA')}."
        )
    chosen = runs[0]
    for run in runs:
        keys = pd.read_parquet(run.work / "keys.parquet", columns=["key"])["key"]
        if keys.isin(verdicts.keys).any():
            chosen = run
            break
    # A run's model holds only what its fit needed, and the learnt one is to remember the rest.
    settings = parse_settings(chosen.manifest.settings)
    model = load_model(chosen.folder / FITTED_MODEL)
    model = model.with_settings(over_model(settings, model.recipe.settings.given()).for_workers())
    return f"the model of run {chosen.name}", model
