"""The values behind a score: which they are, what was expected, and the reason in a sentence."""

import numpy as np
import pandas as pd

from micad.core import wording
from micad.core.encoding import UNSEEN, Variable
from micad.core.engine import NOBODY, Engine, Judgement
from micad.core.parallel import in_threads
from micad.core.wording import Finding

_WORTH_A_CELL = 0.05  # of the record's `micad_score`
_WORTH_A_SENTENCE = 0.3
_MOST_SENTENCES = 3
_NOTABLY_RARE = 0.4


class Explanation:
    """Findings for some records. With `every`, for all their values, and not only the suspects."""

    def __init__(
        self,
        engine: Engine,
        table: pd.DataFrame,
        raw: np.ndarray,
        judgement: Judgement,
        *,
        own: bool,
        every: bool = False,
    ) -> None:
        self._engine, self._raw, self._judgement, self._own = engine, raw, judgement, own
        self._values = [
            table[each.name].to_numpy(object, na_value=None) for each in engine.variables
        ]
        shares, totals = judgement.contributions, judgement.micad_scores()
        records, self._rival = np.arange(len(table)), judgement.rival.copy()
        self.top = top_variables(engine, judgement)
        self._suspect = (shares > 0) & (shares >= _WORTH_A_CELL * totals)
        notable = _NOTABLY_RARE * np.median(engine.weights[engine.weights > 0])
        rare = records[judgement.rarity > np.maximum(totals, notable)]
        self._rare = {int(record): engine.rare_in(raw[:, record]) for record in rare}
        for record, variables in self._rare.items():
            self._suspect[:, record] = np.isin(np.arange(len(shares)), variables)
            self._rival[record] = NOBODY
            if variables and self.top[record] not in variables:
                self.top[record] = variables[0]
        self._suspect[self._rival[self._rival != NOBODY], self._rival != NOBODY] = True
        self._suspect[self.top, records] = True
        self._listed = self._suspect | every
        self._findings = in_threads(self._find, range(len(shares)))

    def cells(self) -> pd.DataFrame:
        """Return a row a listed value, by record and then by contribution.

        The specks of the values that are not listed go to the top one, so that a record's
        contributions add up to its `micad_score`.
        """
        shares = self._judgement.contributions.copy()
        shares[self.top, np.arange(len(self.top))] += (shares * ~self._listed).sum(axis=0)
        variables, records = np.nonzero(self._listed)
        order = np.lexsort((-shares[variables, records], variables != self.top[records], records))
        variables, records = variables[order], records[order]
        found = [self._findings[v][int(r)] for v, r in zip(variables, records, strict=True)]

        def ends(name: str, kind: type, dtype: str) -> pd.Series:
            values = (getattr(each, name) for each in found)
            return pd.Series([v if isinstance(v, kind) else None for v in values], dtype=dtype)

        return pd.DataFrame(
            {
                "row": records,
                "variable": pd.Series([each.variable for each in found], dtype="str"),
                "value": pd.Series([each.value for each in found], dtype=object),
                "expected": pd.Series([each.expected for each in found], dtype=object),
                "low": ends("low", float, "float64"),
                "high": ends("high", float, "float64"),
                "contribution": shares[variables, records],
                "low_date": ends("low", pd.Timestamp, "datetime64[us]"),
                "high_date": ends("high", pd.Timestamp, "datetime64[us]"),
            }
        )

    def reason(self, record: int) -> str:
        """Return one sentence for each mistake in a record."""
        if len(self._rare.get(record, ())) > 1:
            return wording.rare(self._named(self._rare[record], record))
        shares = self._judgement.contributions[:, record]
        top, rival = self.top[record], self._rival[record]
        finding = self._findings[top][record]
        if rival in (NOBODY, top) or finding.aspect == "unseen":
            sentences = [wording.wrong_value(finding)]
        else:
            sentences = [wording.conflict(finding, self._findings[rival][record])]
        strong = self._suspect[:, record] & (shares >= _WORTH_A_SENTENCE * shares[top])
        others = [
            k for k in np.argsort(-shares, kind="stable") if strong[k] and k not in (top, rival)
        ]
        sentences += [wording.wrong_value(self._findings[k][record]) for k in others]
        return ". Also, ".join(sentences[:_MOST_SENTENCES])

    def _find(self, place: int) -> dict[int, Finding]:
        variable, found = self._engine.variables[place], {}
        suspect = self._suspect[place]
        for context, chosen in ((True, suspect), (False, self._listed[place] & ~suspect)):
            records = np.flatnonzero(chosen)
            expected = self._engine.expect(
                self._raw[:, records], place, own=self._own, context=context
            )
            for k, record in enumerate(records):
                ends = (
                    variable.decode(each[k])
                    for each in (expected.value, expected.low, expected.high)
                )
                aspect = (
                    "unseen"
                    if _unseen(variable, self._raw[place, record], self._own)
                    else expected.aspect[k]
                )
                named = self._named(expected.context[k], int(record))
                value = self._values[place][record]
                found[int(record)] = Finding(
                    variable.name,
                    value,
                    next(ends),
                    next(ends),
                    next(ends),
                    aspect,
                    named,
                    expected.unsure[k],
                )
        return found

    def _named(self, variables: list[int], record: int) -> dict[str, object]:
        return {self._engine.variables[k].name: self._values[k][record] for k in variables}


def top_variables(engine: Engine, judgement: Judgement) -> np.ndarray:
    """Return the variable with the most say in each record's score; never one of weight 0."""
    counted = np.flatnonzero(engine.weights > 0)
    return counted[judgement.contributions[counted].argmax(axis=0)]


def _unseen(variable: Variable, value: float, own: bool) -> bool:
    return variable.kind == "category" and (value == UNSEEN or (own and value >= variable.repeated))
