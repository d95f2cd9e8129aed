"""Notices, through a Prefect notification block. They hold counts and names, but no values."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect.blocks.core import Block

from micad.config import InputError, given_settings
from micad.config.operations import PrefectSettings
from micad.report.words import counted, money
from micad.store.address import app_url
from micad.store.cases import OPEN, RAISED
from micad.store.database import transaction
from micad.store.files import read_json
from micad.tasks.job import Job
from micad.tasks.progress import logging_to_run
from micad.tasks.runner import log

UNSENT = "A notice could not be sent."


def notify_of_run(job: Job) -> None:
    """Tell of a feed incident, and of new cases. A retry sends only what was not sent."""
    run, manifest = job.run, job.run.manifest
    notices = {}
    if manifest.incidents:
        lines = [each["public"] for each in read_json(run.work / "feed.json")["incidents"]]
        notices["incident"] = f"micad: feed incident in {run.title}", "\n".join(lines)
    with transaction(job.workspace.root) as database:
        cases, stake = database.execute(
            f"select count(*), total(stake) from cases where raised = ? and {RAISED} and {OPEN}",
            [manifest.created.isoformat()],
        ).fetchone()
    if cases:
        text = f"{manifest.rows['flagged']:,} of {manifest.rows['scored']:,} records are flagged"
        text += f", with {money(stake)} at stake." if stake else "."
        notices["cases"] = f"micad: {counted(cases, 'new case')} in {run.title}", text
    for kind, (subject, text) in notices.items():
        if not manifest.notices.get(kind):
            link = app_url(job.workspace, run)
            manifest.notices[kind] = notify(manifest.config, subject, text, link)
            run.save()


def prefect_settings(config: Path | str | None) -> PrefectSettings:
    """The defaults, where the settings are at fault: that is for the run itself to say."""
    with suppress(InputError):
        return given_settings(config).prefect
    return PrefectSettings()


def notify(config: Path | str | None, subject: str, text: str, link: str = "") -> bool:
    """Send a notice if the settings name a block. False, and an error in the log, if that fails."""
    if not (name := prefect_settings(config).notify_block):
        return True
    # A file's or a column's name must not become a link, or a call to the whole channel.
    subject, text = (re.sub(r"[<>\[\]@`]", "?", each) for each in (subject, text))
    try:
        block: Any = Block.load(name)
        with block.raise_on_failure():
            block.notify("\n".join([subject, text, link]).strip(), subject=subject)
    except Exception as error:  # its message may hold the webhook's address, which is a secret
        said = getattr(error, "log", None) or str(error)
        answer = re.search(r"(?i)(?:error|status)\W*(?:code\W*)?([45]\d\d)\b", said)
        cause = type(error).__name__ + (f" {answer[1]}" if answer else "")
        with logging_to_run():
            log.error("Could not send '%s' through the block '%s': %s.", subject, name, cause)
        return False
    return True
