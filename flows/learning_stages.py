"""The stages of learning from verdicts, in their order. `learning.py` calls them as a flow."""

from dataclasses import asdict
from pathlib import Path

from micad.config import given_settings
from micad.feedback.kinds import adopt_dismissed_kinds
from micad.model.model import Model
from micad.report.learning import LearningOutcome, WeightChange
from micad.store.database import now
from micad.store.feeds import Feed
from micad.tasks.learning import (
    GatheredVerdicts,
    LearntModel,
    cross_validate,
    find_leaks,
    fit_on_verdicts,
    gather_verdicts,
    publish_if_won,
)


def learn_from_verdicts(feed: Feed, config: Path | str | None = None) -> LearningOutcome:
    """Return what learning found, which is also kept for the app. Raises TooFewVerdicts."""
    except_dismissed_kinds(feed)
    verdicts = gather_verdicts(feed, given_settings(config, feed=feed.name))
    leaks = find_leaks(verdicts.training_set)
    validation = cross_validate(verdicts.training_set)
    learnt = fit_on_verdicts(verdicts.training_set)
    stored = publish_if_won(learnt, validation, verdicts, feed)

    outcome = LearningOutcome(
        opening=_opening(verdicts),
        comparison=validation.comparison,
        weights=_weight_changes(verdicts.training_set.model, learnt),
        leaks=leaks.signs,
        version=stored.version,
        current=feed.current(),
        former=verdicts.current,
    )
    with feed.workspace.database(write=True) as database:
        lesson = {**asdict(outcome), "decision": outcome.decision}
        database.insert("lessons", feed=feed.name, taken=now(), outcome=lesson)
    return outcome


def except_dismissed_kinds(feed: Feed) -> list[str]:
    """Make an exception of each kind that was dismissed again and again, and return their words.

    Unlike a new model, this needs no confirmed record.
    """
    with feed.workspace.database(write=True) as database:
        return adopt_dismissed_kinds(database, feed.name)


def _opening(verdicts: GatheredVerdicts) -> str:
    """Return the sentence that says how many verdicts were learnt from, and by which model."""
    count = len(verdicts.training_set.table)
    anomalies = int(verdicts.training_set.anomalous.sum())
    return (
        f"Learnt from {count:,} verdicts ({anomalies:,} anomaly, {count - anomalies:,} normal), "
        f"starting from {verdicts.origin}.{verdicts.note}"
    )


def _weight_changes(former: Model, learnt: LearntModel) -> list[WeightChange]:
    """Return each variable's weight before learning and after it, the heaviest first."""
    after = _weights_of(learnt.model)
    changes = [
        WeightChange(name, before, after.get(name, 0.0), learnt.importances.get(name, 0.0))
        for name, before in _weights_of(former).items()
    ]
    return sorted(changes, key=lambda change: (-change.after, -change.importance))


def _weights_of(model: Model) -> dict[str, float]:
    return dict(zip(model.recipe.variables, model.fitted.engine.weights.tolist(), strict=True))
