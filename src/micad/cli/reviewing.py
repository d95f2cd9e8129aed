"""The commands that take in verdicts, and learn from them."""

from pathlib import Path

from micad.cli.options import HERE, Place


def review(
    file: Path, /, *, run: str | None = None, again: bool = False, place: Place = HERE
) -> None:
    """Take in verdicts: a filled-in review.xlsx, or a table of ids and `anomaly` or `normal`.

    Args:
        file: CSV or a workbook, with a column `verdict` and the id column, `key` or `row`.
        run: The run whose records are meant. Without it, the newest that holds each.
        again: Let a file that was taken in before replace the verdicts given since.
    """
    from micad.cli.running import export_verdicts_of_feeds
    from micad.feedback.intake import feed_of_sheet, take_in
    from micad.report.page import refresh_pages
    from micad.store.decisions import last_verdict

    feed = place.chosen_feed(run=run)
    if not (run or place.feed):
        feed = feed_of_sheet(feed.workspace, file) or feed
    with feed.workspace.database() as database:
        before = last_verdict(database)
    print("\n".join(take_in(feed, file, run, again=again).lines()))
    refresh_pages(feed.workspace, before)
    export_verdicts_of_feeds([feed], place.config_file())


def learn(*, place: Place = HERE) -> None:
    """Learn from the verdicts and retune the weights. The new model becomes current if it wins."""
    from micad.cli.running import needs_prefect, prefect_server
    from micad.config import given_settings
    from micad.core.escaping import terminal_text
    from micad.feedback.training import TooFewVerdicts
    from micad.flows.learning_stages import except_dismissed_kinds, learn_from_verdicts
    from micad.tasks.learning import gather_verdicts

    feed, config = place.chosen_feed(), place.config_file()
    kinds = except_dismissed_kinds(feed)
    for kind in kinds:
        print(terminal_text(f"Left out from the next run on, as it was always dismissed: {kind}."))
    try:
        if not needs_prefect(feed, config):
            print(learn_from_verdicts(feed, config).text())
            return
        gather_verdicts.fn(feed, given_settings(config, feed=feed.name))  # to see that they suffice
    except TooFewVerdicts as error:
        if not kinds:  # too few verdicts are an error here, unlike on a schedule
            raise
        print(f"No new model. {error}")
        return
    with prefect_server(feed.workspace):
        from micad.flows.learning import learn as learning_flow
        from micad.runtime.launch import run_in_this_process

        parameters = {"config": str(config) if config else None, "feed": feed.name}
        print(run_in_this_process(learning_flow, feed, parameters).result())
