"""Reusing a stage's result while its arguments, micad's code and its output files are the same."""

import inspect
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_type_hints

import pandas as pd
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from micad.execution.workers import Workers
from micad.schemas.stages import StageResult, files_in
from micad.store.feeds import Feed
from micad.store.files import checksum, code_version, digest, remove
from micad.store.runs import REVIEW_SHEET, Run, StageRecord

_LOCATIONS = (Path, Run, Feed, Workers)  # these say where the work is done, and not what it gives


def hash_of_call(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Return a hash of a call's arguments, and of micad's code."""
    call = inspect.signature(fn).bind(*args, **kwargs)
    call.apply_defaults()
    return digest([code_version(), _hashable(call.arguments)])


def has_its_outputs(run: Run, record: StageRecord) -> bool:
    """Return True if every file that a stage wrote is there, unchanged."""
    return all(checksum(run.path_of(name)) == sha256 for name, sha256 in record.outputs.items())


class StageCache:
    """The results of a run's stages, which its manifest keeps between attempts."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._done: list[str] = []  # the stages that this attempt has passed

    def reuse(self, name: str, fn: Callable[..., Any], inputs: str) -> StageResult | None:
        """Return the stage's stored result, or None if it has to be done.

        Args:
            fn: The stage's function, whose annotation gives the type of the result.
            inputs: The `hash_of_call` of this attempt.
        """
        record = self._run.manifest.stages.get(name)
        if record is None or record.state != "completed" or record.inputs != inputs:
            return None
        if not has_its_outputs(self._run, record):
            return None
        self.mark_reused(name)
        result_type: type[StageResult] = get_type_hints(fn)["return"]
        return result_type.model_validate(_with_paths(record.result, self._run.path_of))

    def mark_reused(self, name: str) -> None:
        """Note in the manifest that this attempt did not redo the stage."""
        self._run.manifest.stages[name].reused = True
        self._run.save()
        self._done.append(name)

    def perform(self, name: str, work: Callable[[], StageResult], inputs: str) -> StageResult:
        """Do a stage and store its result. What it and the later stages wrote before is removed."""
        run, stages = self._run, self._run.manifest.stages
        outdated = [stages.pop(other) for other in list(stages) if other not in self._done]
        for earlier_record in outdated:
            _set_aside_edited_sheet(run, earlier_record)
        record = StageRecord(state="running", started=datetime.now(UTC), inputs=inputs)
        stages[name] = record
        run.save()
        for earlier_record in reversed(outdated):
            for output in earlier_record.outputs:
                remove(run.folder / output)

        started = time.monotonic()
        try:
            result = work()
        except Exception:
            record.state = "failed"
            raise
        finally:
            record.seconds = round(time.monotonic() - started, 2)

        def in_run(path: Path | str) -> str:
            return Path(path).relative_to(run.folder).as_posix()

        record.state = "completed"
        record.outputs = {in_run(file.path): file.sha256 for file in files_in(result)}
        record.result = _with_paths(result.model_dump(mode="json"), in_run)
        run.save()
        self._done.append(name)
        return result


def _hashable(value: Any) -> Any:
    """Return an argument as plain data, without the locations in it."""
    if isinstance(value, _LOCATIONS):
        return None
    if isinstance(value, pd.DataFrame):
        return pd.util.hash_pandas_object(value, index=False).tolist()
    if isinstance(value, BaseModel | Mapping):
        return {str(name): _hashable(field) for name, field in dict(value).items()}
    if isinstance(value, list | tuple):
        return [_hashable(item) for item in value]
    return to_jsonable_python(value)


def _with_paths(plain: Any, convert: Callable[[str], Any]) -> Any:
    """Return a result's plain data with `convert` applied to the path of each stored file.

    The manifest keeps paths relative to the run, so that the project can be moved.
    """
    if isinstance(plain, list):
        return [_with_paths(item, convert) for item in plain]
    if not isinstance(plain, dict):
        return plain
    if plain.keys() == {"path", "sha256"}:
        return {**plain, "path": convert(plain["path"])}
    return {name: _with_paths(value, convert) for name, value in plain.items()}


def _set_aside_edited_sheet(run: Run, record: StageRecord) -> None:
    """Rename the review sheet that a stage wrote, if someone has written verdicts in it since."""
    sheet, as_written = run.folder / REVIEW_SHEET, record.outputs.get(REVIEW_SHEET)
    if as_written and sheet.exists() and checksum(sheet) != as_written:
        sheet.rename(sheet.with_stem(f"{sheet.stem}-edited-{datetime.now(UTC):%Y%m%d-%H%M%S}"))
