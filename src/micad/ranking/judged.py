"""The result for some records, and how it changes once the whole batch has been counted."""

from dataclasses import dataclass, replace

import pandas as pd

from micad.ranking.combine import Ranker
from micad.ranking.prevalence import Prevalence
from micad.schemas.findings import leading_findings, main_variables


@dataclass
class Judged:
    """The result for some records. The `row` of a cell or a finding is a label of `rows`.

    Attributes:
        rows: Each record's score, its terms, its flag and its reason.
        cells: The suspect values of the records that have a reason.
        findings: Those that are shown, worded. Then those that were held back, which have no
            words but the reason for that under `held`.
    """

    rows: pd.DataFrame
    cells: pd.DataFrame
    findings: pd.DataFrame

    def without_common_flags(
        self, prevalence: Prevalence, ranker: Ranker, every: bool = False
    ) -> "Judged":
        """Return the result without the flags that rest on findings that are too common.

        The scores stay, so that a record has the same in any batch.

        Args:
            every: True if each record keeps its reason, flagged or not.
        """
        findings = prevalence.applied(self.findings)
        is_common = findings["is_common"]
        if not is_common.any():
            return replace(self, findings=findings)
        concerned = findings["row"].isin(findings["row"][is_common]) & findings["held"].isna()
        points_left = findings[concerned].groupby("row")["points"].sum()
        cleared = points_left.index[points_left <= ranker.threshold]

        rows = self.rows.copy()
        rows.loc[cleared, "flagged"] = False
        if every:
            return Judged(rows, self.cells, findings)

        is_cleared = concerned & findings["row"].isin(cleared)
        still_flagging = findings[concerned & ~is_cleared & (findings["points"] > 0)]
        leading = leading_findings(still_flagging)
        findings.loc[concerned, "in_reason"] = findings.index[concerned].isin(leading.index)
        rows.loc[cleared, "reason"] = ""
        rows.loc[leading["row"], "reason"] = leading["message"].to_numpy()
        blamed = main_variables(leading).dropna()
        rows.loc[leading["row"][blamed.index], "top_variable"] = blamed.to_numpy()

        was_quiet = (findings["weight"] == 0) | is_common
        cells = self.cells[~self.cells["row"].isin(cleared)].reset_index(drop=True)
        return Judged(rows, cells, findings[~is_cleared | was_quiet].reset_index(drop=True))
