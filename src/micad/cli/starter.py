"""A first `micad.toml` for a table, or a first section in it for a feed."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import wrap
from typing import Any, NamedTuple

import pandas as pd

from micad.checks.offered_rules import offered_rules
from micad.config import InputError, feeds_in, parse_settings
from micad.config.files import check_feed_name
from micad.config.settings import ROLE_SETTINGS
from micad.data.finding import find_roles
from micad.data.roles import Roles
from micad.model.recipes import make_recipe
from micad.reading import ingest
from micad.schemas.columns import Column
from micad.store.files import read_text, write_text
from micad.store.records import read_part, read_parts
from micad.wording.notes import opening_sentence

_SAMPLE_ROWS = 20_000  # in which rules are looked for
_LINE_LETTERS = 96
_OFFERED_SETTINGS = """\
# label = "fraud"          # marks known anomalies; never a predictor
# approval_limits = [5000] # look for purchases that were split to stay under these
# materiality = 50         # less money than this raises no case
# method = "classic"       # MICAD as published
# false_alarm_rate = 0.01  # the most that sound records are flagged
# review_budget = 200      # the most cases in a run's report
"""
_OFFERED_SECTIONS = """\
# [[{prefix}exceptions]]           # what is known and fine
# when = "total < 0"
# why = "returns"

# [{prefix}nightly]
# inbox = "{inbox}"
# cron = "0 2 * * *"
# timezone = "UTC"

# Each column's kind: number, category, date, id, text or empty. A row that breaks a limit
# here is rejected: it is a case, but is not scored. So set a limit only for what cannot be.
"""
_OFFERED_LIMITS = {
    "number": ["min = 0"],
    "date": ["min = 2000-01-01"],
    "category": ['allowed = ["a", "b"]'],
    "id": ["unique = true"],
}


class _Table(NamedTuple):
    """A table's columns as micad reads them, its first records' variables, and its roles."""

    columns: list[Column]
    sample: pd.DataFrame
    roles: Roles


def write_starter(
    path: Path, sources: list[str], options: dict[str, Any], feed: str | None = None
) -> None:
    """Write the settings that micad would choose for `sources`, with the others as comments.

    With a `feed`, they are that feed's section, and are added to the file if there is one.
    """
    feed = check_feed_name(feed.lower()) if feed else None
    if path.exists() and (feed is None or feed in feeds_in(path)):
        there = f"[feeds.{feed}] is in {path}" if feed else f"{path} is there"
        raise InputError(f"{there} already. Move it away, or name another file with --config.")
    table = _read_sample(sources, options)
    heading = "# micad's settings. Whatever is left out is settled from the data.\n"
    lines = [read_text(path) or heading, *_settings_lines(table, options, feed)]
    write_text(path, "\n".join(lines))


def _read_sample(sources: list[str], options: dict[str, Any]) -> _Table:
    """Return how micad understands a table, without fitting a model on it."""
    settings = parse_settings(options, {"reading": {"max_rejected_share": 1}})
    with TemporaryDirectory() as folder:
        records = Path(folder, "records")
        columns = ingest(sources, settings, records, Path(folder, "rejected")).columns
        variables = [column.name for column in columns if column.role == "variable"]
        try:
            roles = find_roles(make_recipe(partial(read_parts, records), columns, settings))
        except InputError:  # too few records, or no column to judge
            roles = Roles()
        return _Table(columns, read_part(records, 0, variables)[:_SAMPLE_ROWS], roles)


def _settings_lines(table: _Table, options: dict[str, Any], feed: str | None) -> list[str]:
    """Return the lines of TOML for one feed, or for the top level."""
    columns, sample, roles = table
    prefix = f"feeds.{feed}." if feed else ""
    id_column = next((column.name for column in columns if column.role == "id"), None)
    chosen: dict[str, Any] = {"id": id_column, "ignore": [], **options}
    reading = chosen.pop("reading", {})
    lines = [f"[feeds.{feed}]"] if feed else []
    lines += [*_assignments(chosen), "", *_role_lines(roles), ""]
    lines += [line for line in _OFFERED_SETTINGS.splitlines() if line.split()[1] not in chosen]
    lines += ["", "# More weight, more say. 0 keeps a variable as a predictor only."]
    lines += [f"[{prefix}weights]", *(f"# {_toml(name)} = 1" for name in sample)]
    if reading:
        lines += ["", f"[{prefix}reading]", *_assignments(reading)]
    for rule in offered_rules(sample):
        lines += ["", *_commented([f"[[{prefix}rules]]", *_assignments(rule.model_dump())])]
    lines += ["", _OFFERED_SECTIONS.format(prefix=prefix, inbox=feed or "inbox")]
    return lines + [_column_section(column, prefix) for column in columns]


def _role_lines(roles: Roles) -> list[str]:
    """Return the sentence on what a record is, and each role: as it was found, or as a comment."""
    sentence = " ".join(opening_sentence(roles.as_dict()).split())
    lines = _commented([*wrap(sentence, _LINE_LETTERS), "Name a role's column, or false for none."])
    found = {role: getattr(roles, role) for role in ROLE_SETTINGS}
    lacking = [f"{role} = false" for role, column in found.items() if column is None]
    return [*lines, *_assignments(found), *_commented(lacking)]


def _column_section(column: Column, prefix: str) -> str:
    """Return a column's section: its kind, and as comments its format and some limits."""
    role = " ".join(f"{column.role}: {column.note}".removesuffix(": ").split())
    stated = [f"[{prefix}columns.{_toml(column.name)}]  # {role}", f"kind = {_toml(column.kind)}"]
    offered = _assignments({"decimal": column.decimal, "day_first": column.day_first})
    offered += ["required = true", *_OFFERED_LIMITS.get(column.kind, [])]
    # An empty column may fill up later, and a label's kind does not matter.
    if column.kind == "empty" or column.role == "label":
        stated = _commented(stated)
    return "\n".join([*stated, *_commented(offered), ""])


def _commented(lines: list[str]) -> list[str]:
    return [f"# {line}" for line in lines]


def _assignments(values: dict[str, Any]) -> list[str]:
    """Return `key = value` in TOML for each value that is not None."""
    return [f"{key} = {_toml(value)}" for key, value in values.items() if value is not None]


def _toml(value: Any) -> str:
    """Return a value as TOML writes it. Text with double quotes reads better in single ones."""
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
