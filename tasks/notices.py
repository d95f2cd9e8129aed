"""Sending failures and feed incidents to a Prefect notification block, without records' values."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prefect import get_run_logger
from prefect.blocks.core import Block

from micad.config import InputError, given_settings
from micad.store.files import read_json
from micad.tasks.job import Job


@contextmanager
def notify_failure(subject: str, config: str | None) -> Iterator[None]:
    """Tell of an error that passes through. Its message may quote a value, so it stays behind."""
    try:
        yield
    except Exception as error:
        cause = "bad input or settings" if isinstance(error, InputError) else type(error).__name__
        notify(
            config,
            f"micad failed on {subject}",
            f"micad failed on {subject}: {cause}. The run's log has the details.",
        )
        raise


def notify_incidents(job: Job) -> None:
    if job.run.manifest.incidents:
        lines = [each["public"] for each in read_json(job.run.work / "feed.json")["incidents"]]
        subject = f"micad: feed incident in {job.run.title}"
        notify(job.run.manifest.config, subject, "\n".join([subject, *lines]))


def notify(config: str | None, subject: str, body: str) -> None:
    """Send a notice if the settings name a block. One that cannot be sent fails no run."""
    name = None
    with suppress(InputError):
        name = given_settings(config, {}).prefect.notify_block
    if name:
        try:
            block: Any = Block.load(name)
            block.notify(body, subject=subject)
        except Exception as error:
            get_run_logger().warning(
                "Could not notify through '%s': %s", name, type(error).__name__
            )
