"""A fitted model: everything that judging a batch needs."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from micad.checks.base import Batch, Check, CheckAcross, Roles
from micad.checks.toolbox import Toolbox
from micad.config import Settings
from micad.core.engine import Engine
from micad.core.plain import stored
from micad.data.money import Money
from micad.data.money_forms import currency_notes
from micad.data.money_rates import read_rates
from micad.model.judging import judge, run_checks
from micad.ranking.combine import Ranker
from micad.ranking.judged import Judged
from micad.ranking.prevalence import Prevalence
from micad.reading.names import resolve_column_names
from micad.schemas.columns import ROW
from micad.schemas.recipe import Recipe
from micad.wording import notes

if TYPE_CHECKING:  # scikit-learn takes a second to import, and `micad explain` can do without
    from micad.detectors.base import TableDetector
    from micad.detectors.peer_groups import PeerGroups

C = TypeVar("C", bound=Check)

_CHECKS_WITH_A_TERM = ("value", "rarity", "learnt")
_LEDGER_ROLES = ("entity", "amount", "date")


@stored
class Fitted:
    """All that follows from a recipe, as plain data.

    Attributes:
        roles: What the columns mean.
        engine: The fitted MICAD.
        checks: Those that run.
        skipped: Why each check that does not run does not, by its name.
        ranker: The threshold, and the scale from evidence to points.
        peers: The attributes of the fitted `PeerGroups`.
        groups: The profile of each peer group.
        quality: How well each variable is predicted, by its name.
    """

    roles: Roles
    engine: Engine
    checks: list[Check]
    skipped: dict[str, str]
    ranker: Ranker
    peers: dict[str, Any]
    groups: list[dict[str, Any]]
    quality: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Model:
    """A recipe, and what was fitted from it. It judges typed records, as the readers make them."""

    recipe: Recipe
    fitted: Fitted

    @property
    def peers(self) -> "PeerGroups":
        """The fitted detector of peer groups."""
        from micad.detectors.peer_groups import PeerGroups

        peers = PeerGroups()
        peers.__dict__.update(self.fitted.peers)
        return peers

    @property
    def toolbox(self) -> dict[str, "TableDetector"]:
        """The fitted detectors that the settings switch on, by name."""
        check = self.check(Toolbox)
        return check.detectors if check else {}

    @property
    def across(self) -> list[CheckAcross]:
        """The checks that compare records with each other."""
        return [check for check in self.fitted.checks if isinstance(check, CheckAcross)]

    def check(self, kind: type[C]) -> C | None:
        """Return the fitted check of this class, or None if it does not run."""
        return next((check for check in self.fitted.checks if isinstance(check, kind)), None)

    def with_fitted(self, **parts: Any) -> "Model":
        """Return a copy in which these attributes of `fitted` are replaced."""
        return replace(self, fitted=replace(self.fitted, **parts))

    def with_settings(self, settings: Settings) -> "Model":
        """Return the model with the settings of a batch, which differ in nothing that is fitted."""
        settings = resolve_column_names(
            settings, [column.name for column in self.recipe.columns], strict=False
        )
        roles, variables = self.fitted.roles, self.fitted.engine.variables
        numbers = [variable.name for variable in variables if variable.kind == "number"]
        if settings.amount in numbers and settings.amount != roles.amount:
            roles = replace(roles, amount=settings.amount, materiality=0.0)
            roles = replace(roles, money=Money(amount=settings.amount))
        if roles.money and roles.money.rates and settings.rates:  # the file may have grown
            roles = replace(roles, money=replace(roles.money, rates=read_rates(settings.rates)))
        if settings.materiality is not None:
            roles = replace(roles, materiality=settings.materiality)
        return Model(replace(self.recipe, settings=settings), replace(self.fitted, roles=roles))

    def batch(self, records: pd.DataFrame, *, own: bool = False, every: bool = False) -> Batch:
        """Return the records as a batch for this model's checks.

        Args:
            own: True if the records may be the reference's own.
            every: True if each record is to get a reason, flagged or not.
        """
        fitted = self.fitted
        threshold = fitted.ranker.threshold
        return Batch(
            numbered(records), self.recipe, fitted.roles, fitted.engine, threshold, own, every
        )

    def terms(self, batch: Batch) -> np.ndarray:
        """Return micad_score + rarity + learnt of each record, without running the other checks."""
        checks = [check for check in self.fitted.checks if check.name in _CHECKS_WITH_A_TERM]
        terms, _ = run_checks(checks, batch)
        return sum(terms.values(), np.zeros(len(batch.records)))

    def notes(self) -> list[str]:
        """Return the opening sentence, and those on conventions and on checks that do not run."""
        roles = self.fitted.roles
        sentences = [notes.opening_sentence(roles.as_dict())]
        lacking = [role for role in _LEDGER_ROLES if not getattr(roles, role)]
        ledger_is_covered = "ledger" in self.fitted.skipped or any(
            check.name == "ledger" for check in self.fitted.checks
        )
        if roles.record != "other" and lacking and not ledger_is_covered:
            sentences.append(notes.ledger_roles_lacking(lacking))
        if roles.money:
            sentences += currency_notes(roles.money, self.recipe.settings)
        for convention in roles.conventions:
            name, share = convention.variable, convention.share
            if convention.is_refund:
                sign = "negative" if convention.high < 0 else "positive"
                sentences.append(notes.refunds_are_usual(name, share, sign))
            else:
                sentences.append(notes.nominal_prices_are_usual(name, share, convention.examples))
        sentences += [notes.check_skipped(name, why) for name, why in self.fitted.skipped.items()]
        return sentences

    def judge(self, batch: Batch, across: pd.DataFrame | None = None) -> Judged:
        """Return the scores, the suspect cells and the findings of a batch.

        Args:
            across: Findings of the checks across records, by ROW. Those on these records count.
        """
        if across is not None:
            places = pd.Index(batch.records[ROW]).get_indexer(across["row"])
            across = across.assign(row=places)[places >= 0]
        return judge(self.fitted.checks, self.fitted.ranker, batch, across)

    def prevalence(self, findings: pd.DataFrame, records: int) -> Prevalence:
        """Return how common each kind of `findings` is, in a whole batch of so many `records`."""
        settings = self.recipe.settings
        if settings.method == "classic":  # which flags what its published rule does
            findings = findings[findings["check"] != "value"]
        return Prevalence.measure(findings, records, self.fitted.ranker, settings.false_alarm_rate)

    def classical(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `peer_group`, `peer_score`, and `NAME_score` for each detector of the toolbox."""
        groups, peer_scores = self.peers.assign(table)
        columns = {"peer_group": pd.array(groups, dtype="str"), "peer_score": peer_scores}
        for name, detector in self.toolbox.items():
            columns[f"{name}_score"] = detector.decision_function(table)
        return pd.DataFrame(columns)


def numbered(records: pd.DataFrame) -> pd.DataFrame:
    """Return the records under a plain index, and with their places as ROW if they lack one."""
    records = records.reset_index(drop=True)
    if ROW in records:
        return records
    return pd.concat([records.index.to_frame(name=ROW), records], axis=1)
