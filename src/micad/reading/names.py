"""Matching column names: a file's, a model's and those in the settings."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher

from micad.config import InputError, Settings, suggestion
from micad.schemas.columns import LABEL, ROW, match_key

UNNAMED = re.compile(r"unnamed \d+")


def find(name: str, known: Collection[str]) -> str | None:
    """Return the one of `known` that is `name`, or else that matches it."""
    if name in known:
        return name
    key = match_key(name)
    return next((other for other in known if match_key(other) == key), None)


def distinct_names(names: Iterable[str], reserved: Iterable[str] = (ROW, LABEL)) -> list[str]:
    """Return trimmed names: a blank third one is `unnamed 3`, and a second `x` is `x (2)`."""
    written = [name.strip() or f"unnamed {place}" for place, name in enumerate(names, 1)]
    seen, taken, result = set(reserved), {*written, *reserved}, []
    for name in written:
        free, copy = name, 1
        while free in seen or (copy > 1 and free in taken):
            copy += 1
            free = f"{name} ({copy})"
        seen.add(free)
        result.append(free)
    return result


def align(written: Iterable[str], known: Collection[str], rename: Mapping[str, str]) -> list[str]:
    """Return the names `written` in a file as the `known` columns spell them, after `rename`."""
    names = distinct_names(written)
    renamed = [rename.get(find(name, rename) or "", name) for name in names]
    # An old name still in `rename` must not displace the column that now bears the new one.
    names = [
        old if renamed.count(new) > 1 else new for old, new in zip(names, renamed, strict=True)
    ]
    present = set(names)
    free = {match_key(name): name for name in known if name not in present}
    return distinct_names(
        name if name in known else free.pop(match_key(name), name) for name in names
    )


def resolve(settings: Settings, names: Collection[str], *, strict: bool = True) -> Settings:
    """Return `settings` with each column named as in `names`; if `strict`, refuse unknown ones."""

    def spelled(name: str | None, key: str) -> str | None:
        if name is None:
            return None
        found = find(name, names) or find(settings.rename.get(name, name), names)
        if found is None and strict:
            listed = ", ".join(f"'{other}'" for other in list(names)[:30])
            hint = suggestion(name, names) or f" Its columns include {listed}."
            raise InputError(
                f"The setting '{key}' names the column '{name}', which the table does not have."
                f"{hint} Correct the name, or remove it."
            )
        return found or name

    changes: dict[str, object] = {
        key: spelled(getattr(settings, key), key)
        for key in ("id", "label", "entity", "amount", "date", "reference")
    }
    changes["ignore"] = [spelled(name, "ignore") for name in settings.ignore]
    for key in ("weights", "columns"):
        changes[key] = {spelled(name, key): value for name, value in getattr(settings, key).items()}
    by = spelled(settings.peer_groups.by, "peer_groups.by")
    changes["peer_groups"] = settings.peer_groups.model_copy(update={"by": by})
    return settings.model_copy(update=changes)


def require(
    needed: Iterable[str], expected: Sequence[str], present: Sequence[str], where: str
) -> None:
    """Refuse a table that lacks a `needed` column, and suggest which of its own is meant."""
    missing = [name for name in needed if name not in present]
    if not missing:
        return
    pairs = _likely_pairs(expected, present)
    message = f"{where} lacks the column{'s' * (len(missing) > 1)} "
    message += ", ".join(f"'{name}'" for name in missing) + "."
    if not set(pairs.values()) & set(missing):
        raise InputError(f"{message} Export it again with every column, or fit without them.")
    quoted = [[json.dumps(name, ensure_ascii=False) for name in pair] for pair in pairs.items()]
    lines = "\n".join(f"{new} = {old}" for new, old in quoted)
    raise InputError(
        f"{message} If they were renamed, add these lines to the settings, "
        "under [rename] if they have that already:\n\n"
        f"[rename]\n{lines}"
    )


def _likely_pairs(expected: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """Pair unknown names with absent ones: first by their spelling, then by their place."""
    absent = [name for name in expected if name not in present][:200]
    unknown = [name for name in present if name not in expected][:200]
    alike = 0.7 <= len(present) / len(expected) <= 1.5
    candidates = []
    for new in unknown:
        for old in absent:
            likeness = SequenceMatcher(
                None, match_key(new), match_key(old.replace("_", " "))
            ).ratio()
            if likeness >= 0.6 or (alike and present.index(new) == expected.index(old)):
                candidates.append((likeness, new, old))
    pairs: dict[str, str] = {}
    for _, new, old in sorted(candidates, reverse=True):
        if new not in pairs and old not in pairs.values():
            pairs[new] = old
    if len(absent) == len(unknown) == len(pairs) + 1:
        pairs[(set(unknown) - set(pairs)).pop()] = (set(absent) - set(pairs.values())).pop()
    return {new: pairs[new] for new in unknown if new in pairs}
