"""Sentences on a run as a whole."""

from typing import Any

from micad.report.words.figures import amount, counted
from micad.report.words.levels import levels_line
from micad.schemas.summary import Summary

# The incidents in which values moved. Only those could be somebody's doing.
_INCIDENTS_OF_VALUES = ("unit", "sign", "flood")
_FEED_WITHOUT_INCIDENT = {
    "checked": "The feed is healthy: no column looks broken.",
    "small": "Too few records are new or changed to check the feed, so each was judged by itself.",
    "unchecked": "The table was compared with itself. With no earlier data, "
    "the health of the feed was not checked.",
}
# So many are named, to keep a note to one line.
_MOST_PASSED_OVER = 5
_MOST_CAUSES = 3


def headline(summary: Summary) -> str:
    """Return the report's title: how many cases there are of each level, after any incident."""
    if not any(summary.levels.values()):
        if summary.incidents:
            return "The feed needs checking"
        if not summary.rows.scored:
            return "Nothing new: every record was judged before"
        return "A quiet batch: no record needs a look"
    cases = levels_line(summary.levels)
    return f"The feed needs checking. {cases}" if summary.incidents else cases


def feed_line(summary: Summary) -> str:
    """Return how the batch fared as a whole; after an incident, what may be behind that."""
    if not (summary.incidents or summary.rows.scored):
        return "The batch has no new or changed record."
    if not summary.incidents:
        return _FEED_WITHOUT_INCIDENT[summary.feed]
    if any(incident.kind in _INCIDENTS_OF_VALUES for incident in summary.incidents):
        line = "This may be a fault in the export, or fraud on a large scale."
    else:
        line = "This may be a changed export."
    if any(incident.column for incident in summary.incidents):
        line += " The records were judged without the columns named here."
    return line


def false_alarms(summary: Summary) -> str:
    """Return the number of false alarms to expect: `under 1`, `up to 3` or `2 to 5`."""
    low, high = round(summary.false_alarms.low), round(summary.false_alarms.high)
    if not high:
        return "under 1"
    return f"{low:,} to {high:,}" if low < high else f"up to {high:,}"


def false_alarm_line(summary: Summary) -> str:
    """Return the caveat that goes with the number of false alarms."""
    if summary.levels["unusual"]:
        return "False alarms are an estimate: any record that is only unusual may be in order."
    data = "the table has" if summary.own else "the earlier data had"
    return (
        f"False alarms are an estimate: expect the highest figure only if {data} few real faults."
    )


def queue_line(summary: Summary, listed: int) -> str:
    """Return what a list of the first `listed` cases leaves out; nothing if it is complete."""
    unlisted, cleared = summary.cases - listed, summary.rows.cleared
    sentences = []
    if unlisted > 0:
        sentences.append(f"{counted(unlisted, 'more case')} in findings.parquet.")
    if cleared > 0:
        sentences.append(f"{counted(cleared, 'record')} left out, cleared by an earlier verdict.")
    return " ".join(sentences)


def note_lines(summary: Summary) -> list[str]:
    """Return the notes under the headline: what was read, assumed, skipped or held back."""
    lines = history_lines(summary)
    if fillers := sum(not (case.flagged or case.group) for case in summary.queue):
        records = counted(fillers, "unflagged record")
        lines.append(f"The review budget has room for {records} like confirmed ones.")
    for source, choices in summary.sources.items():
        if news := _reading_news(choices):
            file_name = source.rstrip("/").rpartition("/")[2]
            lines.append(f"{file_name}: {'; '.join(news)}.")
    if summary.causes:
        causes = [f"{count:,} ({cause})" for cause, count in summary.causes.items()]
        lines.append(f"Rows not scored: {', '.join(causes[:_MOST_CAUSES])}.")
    lines += [note for note in dict.fromkeys(summary.notes) if note != summary.opening]
    for why, count in summary.held_back.items():
        lines.append(f"{counted(count, 'finding')} held back: {why}.")
    return lines


def history_lines(summary: Summary) -> list[str]:
    """Return how many records the feed had before, how many changed, and what that has mended."""
    rows, lines = summary.rows, []
    if rows.unchanged:
        lines.append(
            f"{counted(rows.unchanged, 'record')} came as in an earlier batch, and "
            f"{'was' if rows.unchanged == 1 else 'were'} not judged again. Their cases stand."
        )
    if rows.changed:
        lines.append(f"{counted(rows.changed, 'earlier record')} came with changes.")
    if summary.mended:
        money = f", by {amount(summary.put_right)} in all" if summary.put_right else ""
        lines.append(
            f"Mended at the source: {counted(summary.mended, 'record')} with a case{money}."
        )
    return lines


def training_line(published: dict[str, Any], rows: dict[str, int]) -> str:
    """Return how a run that made a model ended.

    Args:
        published: The model's `version`, and whether it became `current`.
        rows: The counts in the run's manifest.
    """
    state = "is now current" if published["current"] else "is stored, and the current one stays"
    records = counted(rows["read"] - rows["rejected"], "record")
    return f"Model {published['version']} {state}. It was fitted on {records}."


def _reading_news(choices: dict[str, Any]) -> list[str]:
    """Return which sheets or files of a source were read and passed over, and what was filled."""
    sheets = choices.get("sheets") or ([choices["sheet"]] if "sheet" in choices else [])
    read = [f"sheet '{name}'" for name in sheets]
    if "files" in choices:
        read.append(counted(len(choices["files"]), "file"))
    news = [f"read {', '.join(read)}"] if read else []
    if passed_over := choices.get("passed_over"):
        names = ", ".join(passed_over[:_MOST_PASSED_OVER])
        unnamed = len(passed_over) - _MOST_PASSED_OVER
        news.append(
            f"passed over {names} and {unnamed:,} more" if unnamed > 0 else f"passed over {names}"
        )
    if filled := choices.get("filled_down"):
        news.append(f"filled the blanks of {', '.join(filled)} from each group's first line")
    return news
