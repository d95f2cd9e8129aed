"""Tables for the benchmarks, and mistakes to plant in them."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from micad import synthetic

_SHARE = 0.02


def load(folder: Path | None) -> dict[str, pd.DataFrame]:
    """Return the Parquet and CSV tables below `folder`, or else synthetic and bundled ones."""
    if folder:
        readers = {".parquet": pd.read_parquet, ".csv": pd.read_csv}
        paths = sorted(path for path in folder.rglob("*") if path.suffix in readers)
        return {
            str(path.relative_to(folder).with_suffix("")): readers[path.suffix](path)
            for path in paths
        }
    return {
        "synthetic claims": synthetic.claims(3000, fault_share=0)[0].drop(columns="claim_id"),
        "synthetic houses": synthetic.houses(2000)[:1980],
        "diabetes": datasets.load_diabetes(as_frame=True, scaled=False).frame,
        "breast cancer": _one_class_rare(
            *datasets.load_breast_cancer(return_X_y=True, as_frame=True)
        ),
        "wine": _one_class_rare(*datasets.load_wine(return_X_y=True, as_frame=True)),
    }


def with_mistakes(table: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Return a copy with one wrong value in 2% of the records, and the column of each.

    A number of many values has its point moved, is padded by 50 to 200%, or is exchanged for one at
    least a quarter of the ranks away, in equal shares. Other values are exchanged for another's.
    """
    random = np.random.default_rng(seed)
    spoilt = table.astype(dict.fromkeys(table.select_dtypes("integer"), float))
    wrong: dict[int, str] = {}
    for row in random.permutation(len(table)):
        name = random.choice(table.columns)
        values = table[name].dropna()
        if row in values.index and (mistake := _mistake(values, row, random)) != values[row]:
            spoilt.loc[row, name], wrong[row] = mistake, name
        if len(wrong) == max(round(_SHARE * len(table)), 10):
            break
    return spoilt, pd.Series(wrong)


def _mistake(values: pd.Series, row: int, random: np.random.Generator) -> object:
    far = values != values[row]
    if values.dtype.kind in "if":
        kind = random.integers(3) if values.nunique() > 20 and values[row] else 0
        if kind:
            factor = 10.0 ** random.choice([-1, 1]) if kind == 1 else random.uniform(1.5, 3)
            return np.round(values[row] * factor, 0 if (values % 1 == 0).all() else 2)
        ranks = values.rank(pct=True)
        far &= (ranks - ranks[row]).abs() >= 0.25
    return values[far].sample(random_state=random).item() if far.any() else values[row]


def _one_class_rare(table: pd.DataFrame, classes: pd.Series) -> pd.DataFrame:
    """The usual way to make anomalies of a class: keep only a few of its records."""
    rare = classes == 0
    kept = ~rare | (rare.cumsum() <= 0.07 * (~rare).sum())
    return table.assign(label=rare.astype(int))[kept].reset_index(drop=True)
