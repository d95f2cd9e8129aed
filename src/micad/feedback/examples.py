"""Verdicts as examples to learn from, and dealing them into folds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from micad.core.encoding import record_hashes
from micad.core.engine import Judgement
from micad.model.model import Model


@dataclass
class Examples:
    """Records with their verdicts, as a model that has learnt nothing judges them."""

    table: pd.DataFrame
    anomalous: np.ndarray
    groups: np.ndarray  # the same for records with the same values
    judgement: Judgement

    @classmethod
    def judged(cls, model: Model, table: pd.DataFrame, anomalous: np.ndarray) -> "Examples":
        table = table[model.recipe.variables].reset_index(drop=True)
        return cls(
            table, anomalous, groups_of(model, table), model.batch(table, own=True).judgement
        )

    def __len__(self) -> int:
        return len(self.table)

    @property
    def base(self) -> np.ndarray:
        return self.judgement.micad_scores() + self.judgement.rarity

    def take(self, places: np.ndarray) -> "Examples":
        parts = self.table.take(places), self.anomalous[places], self.groups[places]
        return Examples(*parts, self.judgement.take(places))

    def join(self, other: "Examples") -> "Examples":
        pairs = zip(vars(self.judgement).values(), vars(other.judgement).values(), strict=True)
        return Examples(
            pd.concat([self.table, other.table]) if len(other) else self.table,
            np.append(self.anomalous, other.anomalous),
            np.append(self.groups, other.groups),
            Judgement(*(np.concatenate(pair, axis=-1) for pair in pairs)),
        )

    def folds(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the places to train on and those held out. Identical records stay together."""
        dealer = StratifiedGroupKFold(count, shuffle=True, random_state=0)
        return dealer.split(self.groups, self.anomalous, self.groups)


def groups_of(model: Model, table: pd.DataFrame) -> np.ndarray:
    """Return a hash of each record's values in the variables that have a say."""
    return record_hashes(
        table[[v for v in model.recipe.variables if model.recipe.settings.weights.get(v, 1)]]
    )
