"""What became of a file of verdicts, in words for the terminal."""

from dataclasses import dataclass

import pandas as pd

from micad.feedback.misses import estimate_misses
from micad.store.runs import Run

MOST_QUOTED = 10


@dataclass(frozen=True)
class Intake:
    """What became of a file's verdicts.

    Attributes:
        stored: The new verdicts.
        replaced: How many records' verdicts have changed.
        repeated: How many verdicts this very file had given before.
        overruled: How many of those a later verdict has replaced.
        remarks: How many comments and corrected values were new.
        problems: A sentence for each kind of line that was skipped.
        misses: What the verdicts on the random sample suggest, if there are any.
    """

    stored: pd.DataFrame
    replaced: int
    repeated: int
    overruled: int
    remarks: int
    problems: list[str]
    misses: str

    def lines(self) -> list[str]:
        """Return a sentence for each thing that happened."""
        lines = []
        if len(self.stored):
            anomalies = int((self.stored["verdict"] == "anomaly").sum())
            normal, runs = len(self.stored) - anomalies, ", ".join(self.stored["run"].unique())
            noun = "verdict" if len(self.stored) == 1 else "verdicts"
            lines.append(
                f"Stored {len(self.stored):,} {noun} ({anomalies:,} anomaly, "
                f"{normal:,} normal) on records of {runs}."
            )
        if self.replaced:
            lines.append(f"{self.replaced:,} replace an earlier verdict, which is kept.")
        if self.repeated:
            lines.append(f"{self.repeated:,} verdicts of this file were taken in before.")
        if self.overruled:
            lines.append(
                f"{self.overruled:,} of them have been replaced since; --again restores them."
            )
        if self.remarks:
            lines.append(f"Kept {self.remarks:,} comments and corrected values.")
        return [*lines, *self.problems, *([self.misses] if self.misses else [])]


def describe_skipped(
    unplaced: pd.DataFrame, names: pd.DataFrame, bad_words: pd.Series
) -> list[str]:
    """Return a sentence for each reason why lines were skipped.

    Args:
        unplaced: The lines whose record was not found, with whether each is `ambiguous`.
        names: The file's columns that name records.
        bad_words: The verdicts that are neither of the two words.
    """
    named = pd.Series(_first_names(names.loc[unplaced.index]), unplaced.index, dtype="str")
    by_cause = {
        "the verdict is neither 'anomaly' nor 'normal'": bad_words,
        "unknown record": named[~unplaced["ambiguous"]],
        "ambiguous id, which names several different records; give the 'key' of review.xlsx, "
        "or the 'row'": named[unplaced["ambiguous"]],
    }
    return [
        f"Skipped {len(texts):,} ({cause}): {quote_some(list(texts.unique()))}."
        for cause, texts in by_cause.items()
        if len(texts)
    ]


def describe_contested(names: pd.DataFrame) -> list[str]:
    """Return a sentence on the lines with these `names` whose verdicts had changed meanwhile."""
    if names.empty:
        return []
    return [
        f"Skipped {len(names):,} (someone has decided otherwise since the sheet was made; open the "
        f"case to change that): {quote_some(_first_names(names))}."
    ]


def _first_names(names: pd.DataFrame) -> list[str]:
    return [next(filter(None, line), "") for line in names.to_numpy()]


def describe_misses(sampled: pd.DataFrame, runs: list[Run]) -> str:
    """Return how many anomalies the verdicts on randomly `sampled` records suggest were missed."""
    if sampled.empty:
        return ""
    counts = [run.manifest.rows for run in runs if run.name in set(sampled["run"])]
    unflagged = sum(rows["scored"] - rows["flagged"] for rows in counts)
    anomalies = int((sampled["verdict"] == "anomaly").sum())
    estimate, low, high = estimate_misses(anomalies, len(sampled), unflagged)
    return (
        f"{anomalies:,} of the {len(sampled):,} records of the random sample were anomalies. That "
        f"suggests about {estimate:,.0f} missed among the {unflagged:,} unflagged records "
        f"({low:,.0f} to {high:,.0f}, with 95% confidence)."
    )


def quote_some(texts: list[str]) -> str:
    """Return the first few texts in quotes, with control characters escaped for the terminal."""
    rest = f" and {len(texts) - MOST_QUOTED:,} more" if len(texts) > MOST_QUOTED else ""
    return ", ".join(repr(text[:100]) for text in texts[:MOST_QUOTED]) + rest
