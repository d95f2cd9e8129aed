"""The sentences and figures that the page, the app, the artifacts and the terminal share.

Templates see this package as `words`.
"""

from micad.report.words.cases import (
    STATUS_OF_VERDICT,
    clauses,
    further_findings,
    related_line,
    related_name,
    related_records,
    rule_with_values,
    score_terms,
    suspect_names,
    verdict,
)
from micad.report.words.figures import age, amount, counted, figure, moment, money, percent, sums
from micad.report.words.levels import LEVEL_MEANINGS, level_counts, levels_line, move_line
from micad.report.words.measures import column_uses, detector_table, labels_line, qualities, shifts
from micad.report.words.runs import (
    false_alarm_line,
    false_alarms,
    feed_line,
    headline,
    history_lines,
    note_lines,
    queue_line,
    training_line,
)

__all__ = [
    "LEVEL_MEANINGS",
    "STATUS_OF_VERDICT",
    "age",
    "amount",
    "clauses",
    "column_uses",
    "counted",
    "detector_table",
    "false_alarm_line",
    "false_alarms",
    "feed_line",
    "figure",
    "further_findings",
    "headline",
    "history_lines",
    "labels_line",
    "level_counts",
    "levels_line",
    "moment",
    "money",
    "move_line",
    "note_lines",
    "percent",
    "qualities",
    "queue_line",
    "related_line",
    "related_name",
    "related_records",
    "rule_with_values",
    "score_terms",
    "shifts",
    "sums",
    "suspect_names",
    "training_line",
    "verdict",
]
