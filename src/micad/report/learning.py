"""What learning found, for the terminal and for artifacts. It holds no record's values."""

from dataclasses import dataclass

from micad.core.escaping import markdown_text
from micad.feedback.delong import LEVEL, Comparison
from micad.report.tables import markdown_table, terminal_table

Table = list[list[str]]


@dataclass(frozen=True)
class Weight:
    variable: str
    before: float
    after: float
    importance: float


@dataclass(frozen=True)
class Outcome:
    """`version` is the model stored, if any. `current` and `former` are current now and before."""

    opening: str
    comparison: Comparison
    weights: list[Weight]  # largest first
    leaks: dict[str, str]
    version: str | None
    current: str | None
    former: str | None

    @property
    def decision(self) -> str:
        p = self.comparison.p_value
        chance = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
        if not self.version:
            return (
                f"No new model: it does not win by more than chance explains ({chance}, and it "
                f"takes less than {LEVEL}). The weights stay as they were. More verdicts may help."
            )
        won = f"Model {self.version} wins by more than chance explains ({chance})"
        if self.current != self.version:
            return f"{won}. It is stored, but {self.current} was made current meanwhile and stays."
        back = f" `micad models use {self.former}` goes back." if self.former else ""
        return f"{won}, and is now current: `micad score` uses it.{back}"

    def text(self) -> str:
        """Return the outcome for the terminal."""
        leaks = [
            f"Leak: {name!r} is left out, since {sign}. Add it to `ignore` before you train anew."
            for name, sign in self.leaks.items()
        ]
        tables = (
            "\n".join(terminal_table(each, "")) for each in (self._measures(), self._weights())
        )
        return "\n\n".join([self.opening, *leaks, *tables, self.decision])

    def artifacts(self) -> dict[str, str]:
        """Return Markdown pages by name."""
        lines = map(markdown_text, (self.decision, self.opening))
        leaks = [["Left out", "Why"], *map(list, self.leaks.items())]
        return {
            "before-and-after": "\n\n".join([*lines, markdown_table(*self._measures())]),
            "weights": markdown_table(*self._weights()),
            "leaks": markdown_table(*leaks) if self.leaks else "No field gives the verdict away.",
        }

    def _measures(self) -> Table:
        measures = {"AUROC": self.comparison.auroc, "average precision": self.comparison.ap}
        rows = [[name, *(f"{each:.3f}" for each in pair)] for name, pair in measures.items()]
        return [["On verdicts not trained on", "before", "after"], *rows]

    def _weights(self) -> Table:
        rows = [
            [each.variable, f"{each.before:.3g}", f"{each.after:.3g}", f"{each.importance:.4f}"]
            for each in self.weights
        ]
        return [["Weight of", "before", "after" if self.version else "tried", "importance"], *rows]
