"""Notices, through a Prefect notification block. They hold counts and names, but no values."""

import logging
import re
from pathlib import Path
from typing import Any

from prefect.blocks.core import Block
from prefect.settings import get_current_settings

from micad.config import InputError, given_settings, shared_settings
from micad.config.operations import PrefectSettings
from micad.report.artifacts import may_share
from micad.report.words import amount, counted, levels_line
from micad.runtime.run_log import logging_to_run
from micad.store.address import app_url
from micad.store.cases import IS_OPEN, IS_RAISED
from micad.store.feeds import Feed
from micad.store.files import read_json
from micad.store.queue import LEVEL_COUNTS
from micad.store.runs import Run
from micad.store.stage_files import FEED_CHECK

log = logging.getLogger("micad")

UNSENT = "A notice could not be sent."
_MARKUP = re.compile(r"[<>\[\]@`]")  # a file's name must not become a link, or call a whole channel
_HTTP_STATUS = re.compile(r"(?i)(?:error|status)\W*(?:code\W*)?([45]\d\d)\b")


class Notifier:
    """Sends one feed's notices, and knows whether its records' values may go to the server."""

    def __init__(self, feed: Feed, config: Path | str | None) -> None:
        self.feed = feed
        self.config = config
        self._settings = _prefect_settings(feed, config)

    @property
    def shares_values(self) -> bool:
        """Whether a message that may quote a record can go to Prefect's server."""
        return may_share(get_current_settings().api.url, self._settings.share_values)

    def send(self, subject: str, text: str, link: str = "") -> bool:
        """Send a notice if the settings name a block. Return False, and log it, if that fails."""
        name = self._settings.notify_block
        if not name:
            return True
        if not self.feed.is_default:
            subject = f"{subject} ({self.feed.name})"
        subject, text = _MARKUP.sub("?", subject), _MARKUP.sub("?", text)
        try:
            block: Any = Block.load(name)
            with block.raise_on_failure():
                block.notify("\n".join([subject, text, link]).strip(), subject=subject)
        except Exception as error:  # its message may hold the webhook's address, which is a secret
            status = _HTTP_STATUS.search(getattr(error, "log", None) or str(error))
            cause = type(error).__name__ + (f" {status[1]}" if status else "")
            with logging_to_run():
                log.error("Could not send '%s' through the block '%s': %s.", subject, name, cause)
            return False
        return True


def notify_of_run(run: Run) -> None:
    """Tell of a run's feed incidents and new cases. A retry sends only what was not sent."""
    if run.manifest.is_trial:
        return
    notifier, link = Notifier(run.feed, run.manifest.config), app_url(run.feed.workspace, run)
    for kind, notice in (("incident", _incident_notice(run)), ("cases", _cases_notice(run))):
        if notice and not run.manifest.notices.get(kind):
            run.manifest.notices[kind] = notifier.send(*notice, link)
            run.save()


def _incident_notice(run: Run) -> tuple[str, str] | None:
    """Return the subject and the text that tell of the run's incidents, if it has any."""
    if not run.manifest.incidents:
        return None
    lines = [incident["public"] for incident in read_json(run.folder / FEED_CHECK)["incidents"]]
    return f"micad: feed incident in {run.title}", "\n".join(lines)


def _cases_notice(run: Run) -> tuple[str, str] | None:
    """Return the subject and the text that tell of the open cases that the run raised, if any."""
    with run.feed.workspace.database() as database:
        new = database.row(
            f"select count(*) as count, total(stake) as money, {LEVEL_COUNTS} from cases"
            f" where feed = ? and raised = ? and {IS_RAISED} and {IS_OPEN}",
            run.feed.name,
            run.manifest.created.isoformat(),
        )
    if not new["count"]:
        return None
    text = f"{levels_line(new)}. "
    text += "{flagged:,} of {scored:,} records are flagged".format(**run.manifest.rows)
    text += f", with {amount(new['money'])} at stake." if new["money"] else "."
    return f"micad: {counted(new['count'], 'new case')} in {run.title}", text


def _prefect_settings(feed: Feed, config: Path | str | None) -> PrefectSettings:
    """Return the feed's `[prefect]`. Faulty settings are for the run to report, and to tell of."""
    try:
        return given_settings(config, feed=feed.name).prefect
    except InputError:
        pass
    try:  # the feed's own section may have forbidden what the top level allows
        return shared_settings(config).prefect.model_copy(update={"share_values": False})
    except InputError:
        return PrefectSettings.model_validate({})
