"""Refusing a table that lacks a column, with a guess at which of its columns was renamed."""

import json
import tomllib
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

from micad.config import InputError
from micad.schemas.columns import match_key

_MAX_COMPARED_NAMES = 200  # on each side, since every pair is compared
_MIN_SIMILARITY = 0.6  # difflib's own default for a close match
# A column's position means something only if the table is about as wide as expected.
_MIN_WIDTH_RATIO = 0.7
_MAX_WIDTH_RATIO = 1.5


def require_columns(
    needed: Iterable[str],
    expected: Sequence[str],
    present: Sequence[str],
    table_name: str,
    table: str | None = None,
) -> None:
    """Raise InputError if a needed column is not present, and suggest lines for [rename].

    Args:
        needed: The names that the table must have.
        expected: All the names that it was expected to have, in their order.
        present: The names that it has, in their order.
        table_name: What the message calls the table.
        table: Its name under `[tables]`, if it is a related one. That is renamed at its source.
    """
    missing = [name for name in needed if name not in present]
    if not missing:
        return
    noun = "columns" if len(missing) > 1 else "column"
    listed = ", ".join(f"'{name}'" for name in missing)
    message = f"{table_name} lacks the {noun} {listed}."

    renames = _guess_renames(expected, present)
    if table or set(renames.values()).isdisjoint(missing):
        raise InputError(f"{message} Export it again with every column, or fit without them.")
    lines = "\n".join(f"{_toml_string(new)} = {_toml_string(old)}" for new, old in renames.items())
    raise InputError(
        f"{message} If they were renamed, add these lines to the settings, "
        "under [rename] if they have that already:\n\n"
        f"[rename]\n{lines}"
    )


def suggested_renames(message: str) -> dict[str, str]:
    """Return the settings that an error of `require_columns` ends with; none for another error."""
    try:
        return tomllib.loads(message.rpartition("\n\n")[2])["rename"]
    except (tomllib.TOMLDecodeError, KeyError):
        return {}


def _toml_string(name: str) -> str:
    """Return the name in quotes, with the escapes that JSON and TOML share."""
    return json.dumps(name, ensure_ascii=False)


def _guess_renames(expected: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """Return the absent name that each unexpected one likely replaces, by spelling or position."""
    old_names = [name for name in expected if name not in present][:_MAX_COMPARED_NAMES]
    new_names = [name for name in present if name not in expected][:_MAX_COMPARED_NAMES]
    has_similar_width = _MIN_WIDTH_RATIO <= len(present) / len(expected) <= _MAX_WIDTH_RATIO
    candidates = []
    for new in new_names:
        for old in old_names:
            matcher = SequenceMatcher(None, match_key(new), match_key(old.replace("_", " ")))
            similarity = matcher.ratio()
            same_position = has_similar_width and present.index(new) == expected.index(old)
            if similarity >= _MIN_SIMILARITY or same_position:
                candidates.append((similarity, new, old))

    renames: dict[str, str] = {}
    for _, new, old in sorted(candidates, reverse=True):
        if new not in renames and old not in renames.values():
            renames[new] = old
    if len(old_names) == len(new_names) == len(renames) + 1:  # one is left over on each side
        last_new = (set(new_names) - set(renames)).pop()
        renames[last_new] = (set(old_names) - set(renames.values())).pop()
    return {new: renames[new] for new in new_names if new in renames}
