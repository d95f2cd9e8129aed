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
from micad.ranking.combine import Ranker
from micad.ranking.judging import Judged, judge, run_checks
from micad.reading.names import resolve
from micad.schemas.columns import ROW
from micad.schemas.recipe import Recipe

if TYPE_CHECKING:  # scikit-learn takes a second to import, and `micad explain` can do without
    from micad.detectors.base import TableDetector
    from micad.detectors.peer_groups import PeerGroups

C = TypeVar("C", bound=Check)


@stored
class Fitted:
    """What follows from a recipe. `skipped` says why each check that does not run does not."""

    roles: Roles
    engine: Engine
    checks: list[Check]
    skipped: dict[str, str]
    ranker: Ranker
    peers: dict[str, Any]  # the attributes of `PeerGroups`
    groups: list[dict[str, Any]]  # and its profiles
    quality: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Model:
    """Records come in typed, as the readers make them. With `own`, they may be the reference's."""

    recipe: Recipe
    fitted: Fitted

    @property
    def peers(self) -> "PeerGroups":
        from micad.detectors.peer_groups import PeerGroups

        peers = PeerGroups()
        peers.__dict__.update(self.fitted.peers)
        return peers

    @property
    def toolbox(self) -> dict[str, "TableDetector"]:
        check = self.check(Toolbox)
        return check.detectors if check else {}

    @property
    def across(self) -> list[CheckAcross]:
        return [check for check in self.fitted.checks if isinstance(check, CheckAcross)]

    def check(self, kind: type[C]) -> C | None:
        return next((check for check in self.fitted.checks if isinstance(check, kind)), None)

    def with_fitted(self, **parts: Any) -> "Model":
        return replace(self, fitted=replace(self.fitted, **parts))

    def under(self, settings: Settings) -> "Model":
        """Return the model with the settings of a batch, which differ in nothing that is fitted."""
        settings = resolve(settings, [column.name for column in self.recipe.columns], strict=False)
        roles = self.fitted.roles
        numbers = [each.name for each in self.fitted.engine.variables if each.kind == "number"]
        if settings.amount in numbers and settings.amount != roles.amount:
            roles = replace(roles, amount=settings.amount, materiality=0.0)
        if settings.materiality is not None:
            roles = replace(roles, materiality=settings.materiality)
        return Model(replace(self.recipe, settings=settings), replace(self.fitted, roles=roles))

    def batch(self, records: pd.DataFrame, *, own: bool = False, every: bool = False) -> Batch:
        records, fitted = numbered(records), self.fitted
        threshold = fitted.ranker.threshold
        return Batch(records, self.recipe, fitted.roles, fitted.engine, threshold, own, every)

    def terms(self, batch: Batch) -> np.ndarray:
        """Return micad_score + rarity + learnt, without running the other checks."""
        own = [each for each in self.fitted.checks if each.name in ("value", "rarity", "learnt")]
        return sum(run_checks(own, batch)[0].values(), np.zeros(len(batch.records)))

    def notes(self) -> list[str]:
        """Return the roles that were taken, the reference's conventions, and what does not run."""
        roles, fitted = self.fitted.roles, self.fitted
        named = {"party": roles.entity, "amount": roles.amount, "date": roles.date}
        named["reference"] = roles.reference
        taken = ", ".join(f"'{name}' as the {role}" for role, name in named.items() if name)
        return [
            *([f"Taken: {taken}."] if taken else []),
            *(each.text for each in roles.conventions),
            *(f"The check '{name}' did not run: {why}." for name, why in fitted.skipped.items()),
        ]

    def judge(self, batch: Batch, across: pd.DataFrame | None = None) -> Judged:
        """`across` has findings of the checks across records. Those on these records count."""
        if across is not None:
            places = pd.Index(batch.records[ROW]).get_indexer(across["row"])
            across = across.assign(row=places)[places >= 0]
        return judge(self.fitted.checks, self.fitted.ranker, batch, across)

    def classical(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `peer_group`, `peer_score`, and `NAME_score` for each detector of the toolbox."""
        groups, scores = self.peers.assign(table)
        further = {
            f"{name}_score": each.decision_function(table) for name, each in self.toolbox.items()
        }
        return pd.DataFrame(
            {"peer_group": pd.array(groups, dtype="str"), "peer_score": scores, **further}
        )


def numbered(records: pd.DataFrame) -> pd.DataFrame:
    """Return the records under a plain index, and with their places as ROW if they lack one."""
    records = records.reset_index(drop=True)
    return (
        records
        if ROW in records
        else pd.concat([records.index.to_frame(name=ROW), records], axis=1)
    )
