"""What learning found, for the terminal and for artifacts. It holds no record's values."""

from dataclasses import dataclass

from micad.core.escaping import markdown_text
from micad.feedback.delong import SIGNIFICANCE_LEVEL, RankingComparison
from micad.report.tables import markdown_table, terminal_table


@dataclass(frozen=True)
class WeightChange:
    """A variable's weight before and after learning, and its importance for the verdicts."""

    variable: str
    before: float
    after: float
    importance: float


@dataclass(frozen=True)
class LearningOutcome:
    """The result of `micad learn`.

    Attributes:
        opening: A sentence on the verdicts that were learnt from.
        weights: The largest first.
        leaks: For each variable that gives the verdict away, how that shows.
        version: The version of the new model; None if that did not win, and was not stored.
        current: The version that is current now.
        former: The version that was current before.
    """

    opening: str
    comparison: RankingComparison
    weights: list[WeightChange]
    leaks: dict[str, str]
    version: str | None
    current: str | None
    former: str | None

    @property
    def decision(self) -> str:
        """Whether the new model won, and which model is current, in words."""
        p_value = self.comparison.p_value
        chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        if not self.version:
            return (
                f"No new model: it does not win by more than chance explains ({chance}, and it "
                f"takes less than {SIGNIFICANCE_LEVEL}). The weights stay as they were. "
                "More verdicts may help."
            )
        won = f"Model {self.version} wins by more than chance explains ({chance})"
        if self.current != self.version:
            return f"{won}. It is stored, but {self.current} was made current meanwhile and stays."
        way_back = f" `micad models use {self.former}` goes back." if self.former else ""
        return f"{won}, and is now current: `micad score` uses it.{way_back}"

    def text(self) -> str:
        """Return the outcome for the terminal."""
        paragraphs = [self.opening]
        for name, sign in self.leaks.items():
            remedy = "Add it to `ignore` before you train anew."
            paragraphs.append(f"Leak: {name!r} is left out, since {sign}. {remedy}")
        for table in (self._measure_table(), self._weight_table()):
            paragraphs.append("\n".join(terminal_table(table, indent="")))
        paragraphs.append(self.decision)
        return "\n\n".join(paragraphs)

    def artifacts(self) -> dict[str, str]:
        """Return the outcome as Markdown pages, by name."""
        sentences = [markdown_text(self.decision), markdown_text(self.opening)]
        leaks = "No field gives the verdict away."
        if self.leaks:
            leaks = markdown_table(["Left out", "Why"], *self.leaks.items())
        return {
            "before-and-after": "\n\n".join([*sentences, markdown_table(*self._measure_table())]),
            "weights": markdown_table(*self._weight_table()),
            "leaks": leaks,
        }

    def _measure_table(self) -> list[list[str]]:
        """Return a header, and a row for each measure before and after learning."""
        table = [["On verdicts not trained on", "before", "after"]]
        measures = {"AUROC": self.comparison.auroc, "average precision": self.comparison.ap}
        for name, (before, after) in measures.items():
            table.append([name, f"{before:.3f}", f"{after:.3f}"])
        return table

    def _weight_table(self) -> list[list[str]]:
        """Return a header, and a row for each variable's weight."""
        table = [["Weight of", "before", "after" if self.version else "tried", "importance"]]
        for change in self.weights:
            figures = f"{change.before:.3g}", f"{change.after:.3g}", f"{change.importance:.4f}"
            table.append([change.variable, *figures])
        return table
