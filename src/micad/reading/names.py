"""Matching column names: a file's, a model's and those in the settings."""

import re
from collections.abc import Collection, Iterable, Mapping

from micad.config import InputError, Settings, suggestion
from micad.config.settings import ROLE_SETTINGS
from micad.schemas.columns import LABEL, ROW, match_key

_SETTINGS_THAT_NAME_A_COLUMN = ("id", "label", *ROLE_SETTINGS)
_MAX_LISTED_NAMES = 30  # in a message


def find_name(name: str, known_names: Collection[str]) -> str | None:
    """Return the known name that matches `name` in all but case and spacing, or else None."""
    if name in known_names:
        return name
    key = match_key(name)
    return next((candidate for candidate in known_names if match_key(candidate) == key), None)


def distinct_names(names: Iterable[str], reserved: Iterable[str] = (ROW, LABEL)) -> list[str]:
    """Return the names trimmed and unique: a blank third is `unnamed 3`, a second `x` is `x (2)`.

    Args:
        names: The names in a header.
        reserved: Names that count as used already.
    """
    trimmed = [name.strip() or f"unnamed {number}" for number, name in enumerate(names, 1)]
    in_header = set(trimmed)
    used = set(reserved)
    unique_names = []
    for name in trimmed:
        candidate = name
        copy_number = 1
        # A numbered copy must not take the name of a later column.
        while candidate in used or (copy_number > 1 and candidate in in_header):
            copy_number += 1
            candidate = f"{name} ({copy_number})"
        used.add(candidate)
        unique_names.append(candidate)
    return unique_names


def is_unnamed(name: str) -> bool:
    """Return True if the name is one that `distinct_names` gives to a blank header cell."""
    return re.fullmatch(r"unnamed \d+", name) is not None


def align_names(
    written: Iterable[str], known_names: Collection[str], rename: Mapping[str, str]
) -> list[str]:
    """Return a file's column names, renamed, unique, and spelt as the known columns are.

    Args:
        written: The names in the file's header.
        known_names: The names in the model or in earlier files.
        rename: The setting that maps a name in the file to the one in the model.
    """
    names = _apply_renames(distinct_names(written), rename)
    present = set(names)
    unclaimed = {match_key(name): name for name in known_names if name not in present}
    return distinct_names(
        name if name in known_names else unclaimed.pop(match_key(name), name) for name in names
    )


def _apply_renames(names: list[str], rename: Mapping[str, str]) -> list[str]:
    """Return the names after renaming, except where two columns would end with the same name.

    So an old name that is still in `rename` does not displace the column that has the new one.
    """
    new_names = [rename.get(find_name(name, rename) or "", name) for name in names]
    return [
        old if new_names.count(new) > 1 else new for old, new in zip(names, new_names, strict=True)
    ]


def resolve_column_names(
    settings: Settings, names: Collection[str], *, strict: bool = True
) -> Settings:
    """Return the settings with each column that they name spelt as the table spells it.

    Args:
        settings: The user's settings.
        names: The table's column names.
        strict: Whether a name that the table lacks raises InputError, or stays as it is.
    """

    def respell(name: str | None, setting: str) -> str | None:
        """Return the table's spelling of a name that is given in `setting`."""
        if not name:
            return name
        spelling = find_name(name, names) or find_name(settings.rename.get(name, name), names)
        if spelling is None and strict:
            raise _unknown_column_error(name, setting, names)
        return spelling or name

    changes: dict[str, object] = {
        setting: respell(getattr(settings, setting), setting)
        for setting in _SETTINGS_THAT_NAME_A_COLUMN
    }
    changes["ignore"] = [respell(name, "ignore") for name in settings.ignore]
    for setting in ("weights", "columns"):
        by_column = getattr(settings, setting)
        changes[setting] = {respell(name, setting): value for name, value in by_column.items()}
    grouped_by = respell(settings.peer_groups.by, "peer_groups.by")
    changes["peer_groups"] = settings.peer_groups.model_copy(update={"by": grouped_by})
    return settings.model_copy(update=changes)


def _unknown_column_error(name: str, setting: str, names: Collection[str]) -> InputError:
    """Return the error for a setting that names a column which is not among `names`."""
    listed = ", ".join(f"'{column}'" for column in list(names)[:_MAX_LISTED_NAMES])
    hint = suggestion(name, names) or f" Its columns include {listed}."
    return InputError(
        f"The setting '{setting}' names the column '{name}', which the table does not have."
        f"{hint} Correct the name, or remove it."
    )
