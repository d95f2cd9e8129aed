"""The stages of each kind of run, in order."""

from micad.config import InputError, suggestion

_JUDGING = ("peer-groups", "micad", "rank", "report")
STAGES = {
    "run": ("ingest", "fit", *_JUDGING),
    "score": ("ingest", "load-model", *_JUDGING),
    "train": ("ingest", "fit", "publish"),
    "retrain": ("gather", "fit", "compare", "publish"),
}


def stage_named(name: str, kind: str) -> str:
    """Return the stage that a user means by `name`, in a run of this kind."""
    stages, wanted = STAGES[kind], "-".join(name.lower().replace("_", " ").split())
    if wanted in ("model", "fit", "load-model"):
        return stages[1]
    if wanted not in stages:
        hint = suggestion(wanted, stages)
        raise InputError(
            f"There is no stage '{name}'.{hint} This run's stages are {', '.join(stages)}."
        )
    return wanted
