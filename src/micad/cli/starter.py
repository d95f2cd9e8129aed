"""A first `micad.toml` for a table."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from micad.checks.offered_rules import offered_rules
from micad.config import InputError, parse_settings
from micad.reading import ingest
from micad.schemas.columns import Column
from micad.store.files import write_text
from micad.store.records import read_part

_SAMPLE_ROWS = 20_000
_GENERAL = """\
# label = "fraud"          # marks known anomalies; never a predictor
# entity = "vendor"        # a ledger's party, amount, date and reference are found
# amount = "total"         # from the data where they are not set
# date = "paid_on"
# reference = "invoice_no"
# approval_limits = [5000] # look for purchases that were split to stay under these
# materiality = 50         # less money than this raises no case
# method = "classic"       # MICAD as published
# false_alarm_rate = 0.01  # the most that sound records are flagged
# review_budget = 200      # the length of the queue
"""
_SECTIONS = """\
# [[exceptions]]           # what is known and fine
# when = "total < 0"
# why = "returns"

# [nightly]
# inbox = "inbox"
# cron = "0 2 * * *"
# timezone = "UTC"

# Each column's kind: number, category, date, id, text or empty. A row that breaks a limit
# here is rejected: it is a case, but is not scored. So set a limit only for what cannot be.
"""
_RULES = {
    "number": ["min = 0"],
    "date": ["min = 2000-01-01"],
    "category": ['allowed = ["a", "b"]'],
    "id": ["unique = true"],
}


def write_starter(path: Path, sources: list[str], options: dict[str, Any]) -> None:
    """Write the settings that micad would choose for `sources`, with the others as comments."""
    if path.exists():
        raise InputError(
            f"{path} is there already. Move it away, or name another file with --config."
        )
    settings = parse_settings(options, {"reading": {"max_rejected_share": 1}})
    with TemporaryDirectory() as folder:
        records = Path(folder, "records")
        columns = ingest(sources, settings, records, Path(folder, "rejected")).columns
        variables = [column.name for column in columns if column.role == "variable"]
        sample = read_part(records, 0, variables)[:_SAMPLE_ROWS]
    id = next((column.name for column in columns if column.role == "id"), None)
    chosen: dict[str, Any] = {"id": id, "ignore": [], **options}
    reading = chosen.pop("reading", {})
    lines = ["# micad's settings. Whatever is left out is settled from the data.", ""]
    lines += _pairs(chosen)
    lines += [line for line in _GENERAL.splitlines() if line.split()[1] not in chosen]
    lines += ["", "# More weight, more say. 0 keeps a variable as a predictor only.", "[weights]"]
    lines += [f"# {_toml(name)} = 1" for name in variables]
    lines += ["", "[reading]", *_pairs(reading)] if reading else []
    for rule in offered_rules(sample):
        lines += ["", "# [[rules]]", *(f"# {pair}" for pair in _pairs(rule.model_dump()))]
    lines += ["", _SECTIONS, *(_section(column) for column in columns)]
    write_text(path, "\n".join(lines))


def _section(column: Column) -> str:
    role = " ".join(f"{column.role}: {column.note}".removesuffix(": ").split())
    # An empty column may fill up later, and a label's kind does not matter.
    stated = column.kind != "empty" and column.role != "label"
    lines = [f"[columns.{_toml(column.name)}]  # {role}", f"kind = {_toml(column.kind)}"]
    offered = _pairs({"decimal": column.decimal, "day_first": column.day_first})
    offered += ["required = true", *_RULES.get(column.kind, [])]
    active, commented = (lines, offered) if stated else ([], lines + offered)
    return "\n".join([*active, *(f"# {line}" for line in commented), ""])


def _pairs(values: dict[str, Any]) -> list[str]:
    return [f"{key} = {_toml(value)}" for key, value in values.items() if value is not None]


def _toml(value: Any) -> str:
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
