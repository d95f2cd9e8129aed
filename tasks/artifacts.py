"""A run's artifacts, made from its saved files on every attempt."""

from micad.stages.job import Job


def publish_artifacts(job: Job) -> None:
    pass
