"""From a reference to a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from micad.checks.conditional.plan import CalibratedPlan
from micad.checks.conditional.residuals import EntityResiduals
from micad.checks.learnt.term import Learnt
from micad.config import InputError, Settings
from micad.core.encoding import Variable, content_hashes, encode, fit_variables, scramble
from micad.core.engine import Plan
from micad.core.parallel import in_threads, single_threaded
from micad.core.sampling import Chunks, draw, lots
from micad.detectors.calibration import calibrated, weights_of
from micad.detectors.classic import ClassicPlan
from micad.detectors.model import Fitted, Model
from micad.detectors.peer_groups import PeerGroups
from micad.detectors.prediction_quality import prediction_quality
from micad.detectors.toolbox import build
from micad.reading.names import resolve
from micad.schemas.columns import LABEL, Column

FEWEST_RECORDS = 30
_QUALITY_ROWS = 1500


@dataclass
class Fit:
    """A fit in steps, so that the variables can be spread over threads or machines."""

    columns: list[Column]
    settings: Settings
    reference: pd.DataFrame
    records: int
    learnt: Learnt | None = None  # from verdicts, by an earlier model

    @classmethod
    def begin(cls, chunks: Chunks, columns: list[Column], settings: Settings) -> "Fit":
        """Check the settings against the columns, and draw the sample to learn from."""
        settings = resolve(settings, [column.name for column in columns], strict=False)
        _check(columns, settings)
        wanted = (settings.entity, settings.peer_groups.by)
        kept = [c.name for c in columns if c.role in ("variable", "id") or c.name in wanted]

        def usable() -> Iterator[pd.DataFrame]:
            for chunk in chunks():
                yield (chunk[chunk[LABEL] == 0] if settings.clean_only else chunk)[kept]

        reference, records = draw(usable, [c.name for c in columns if c.role == "variable"])
        if records < FEWEST_RECORDS:
            clean = " known to be clean" * settings.clean_only
            raise InputError(
                f"The reference has {records} records{clean}, and a fit needs at least "
                f"{FEWEST_RECORDS}. Give a longer table, or score this one with a trained model."
            )
        return cls(columns, settings, reference.reset_index(drop=True), records)

    @cached_property
    def variables(self) -> list[Variable]:
        return fit_variables(self.reference[[c.name for c in self.columns if c.role == "variable"]])

    @cached_property
    def plan(self) -> Plan:
        kind = ClassicPlan if self.settings.method == "classic" else CalibratedPlan
        with single_threaded():
            return kind(self.variables, encode(self.variables, self.reference))

    def run(self) -> Model:
        """Do all the steps here."""
        return self.finish(in_threads(self.plan.fit_variable, range(len(self.variables))))

    def finish(self, parts: list[Any]) -> Model:
        """Make the model from what `plan.fit_variable` gave for each variable."""
        settings, raw = self.settings, encode(self.variables, self.reference)
        engine = self.plan.assemble(parts, weights_of(self.variables, settings))
        # In the order of their content, so that the order of the table has no bearing.
        order = np.argsort(scramble(content_hashes(raw)), kind="stable")
        table = self.reference[[variable.name for variable in self.variables]].take(order)
        by = settings.peer_groups.by
        peers = PeerGroups(**settings.peer_groups.model_dump(), weights=dict(settings.weights))
        peers.fit(table.assign(**{by: self.reference[by].take(order)}) if by else table)
        toolbox = {name: each.fit(table) for name, each in build(settings.detectors).items()}
        leans = None
        if settings.entity:
            plan = (
                self.plan
                if isinstance(self.plan, CalibratedPlan)
                else CalibratedPlan(self.variables, raw)
            )
            leans = EntityResiduals.fit(plan, settings.entity)
        some = raw[:, order[np.argsort(lots(0, len(order)))[:_QUALITY_ROWS]]]
        quality = prediction_quality(engine, some)
        fitted = Fitted(engine, peers, toolbox, leans, np.empty(0), 0.0, quality, self.learnt)
        return calibrated(Model(self.columns, settings, self.reference, self.records, fitted))


def _check(columns: list[Column], settings: Settings) -> None:
    names = [column.name for column in columns if column.role == "variable"]
    if not names:
        left = "; ".join(f"'{c.name}': {c.note or c.role}" for c in columns[:10])
        raise InputError(
            f"No column is left to judge ({left}). Set a column's kind, or mend the table."
        )
    if not any(settings.weights.get(name, 1) for name in names):
        raise InputError("Every variable has the weight 0. Give at least one a weight above it.")
    if settings.clean_only and not settings.label:
        raise InputError(
            "Fitting on the clean records needs a label that marks them. Give --label."
        )
    if settings.amount and settings.amount not in [c.name for c in columns if c.kind == "number"]:
        raise InputError(
            f"The amount '{settings.amount}' is not a column of numbers. Name one that is."
        )
    build(settings.detectors)
