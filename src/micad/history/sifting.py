"""Deciding which of a batch's records are to be judged, and which its feed is to remember."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from micad.core.encoding import cell_hashes
from micad.data.documents import document_keys
from micad.data.recognition import NO_HASH, Recognition
from micad.execution.workers import Workers
from micad.history.archive import Archive
from micad.history.changes import cell_changes
from micad.history.matching import (
    UNMATCHED,
    Matches,
    differences_from_history,
    first_places,
    match,
)
from micad.history.sieve import worth_matching
from micad.schemas.columns import ROW
from micad.schemas.stages import FeedHistory
from micad.schemas.versions import CHANGES, VERSIONS, empty, entry_of, place_of
from micad.store.records import count_parts, in_order, pick, read_part, read_parts


@dataclass
class Sifted:
    """A batch's records beside their feed's history. Those that no table here has are new.

    Attributes:
        versions: The VERSIONS of the known records that are judged.
        changes: Their CHANGES.
        passed_over: The `row` of each record that is not judged, and the `place` at which it was.
    """

    versions: pd.DataFrame
    changes: pd.DataFrame
    passed_over: pd.DataFrame

    def all_versions(self) -> pd.DataFrame:
        """Return the VERSIONS for a file that still has the rows that were passed over."""
        places = self.passed_over["place"]
        others = self.passed_over[["row"]].assign(former=places, record=places, since=places)
        others = others.assign(counts=False, is_revised=False)
        return pd.concat([self.versions, others], ignore_index=True)


def sift(records: Path, history: FeedHistory, recognition: Recognition, workers: Workers) -> Sifted:
    """Return what the history knows of the records in a file or folder.

    A record is judged if it is new, has changed, or was only trained on; and so are the other lines
    of its document. With `history.judges_all`, every one is.
    """
    nothing = Sifted(
        empty(VERSIONS), empty(CHANGES), pd.DataFrame({"row": [], "place": []}, dtype=int)
    )
    if not any(entry.records for entry in history.entries):
        return nothing
    archive = Archive(history, recognition.recipe.columns)
    to_send = recognition.for_hashing()
    calls = [partial(_hashes, records, part, to_send) for part in range(count_parts(records))]
    hashes, size = worth_matching(workers.stream(calls, "parts"), archive, recognition)
    matches = match(hashes, size, partial(_records_at, records), archive, recognition)
    rows, former = hashes[ROW].to_numpy(), matches.former
    is_known = former != UNMATCHED
    if not is_known.any():
        return nothing

    is_outdated = _is_outdated(matches, archive)
    is_changed = is_known & (matches.equal != former) & ~is_outdated
    trainings = [entry.number for entry in history.entries if entry.is_training]
    was_trained_on = is_known & np.isin(entry_of(former), trainings)
    is_revised = is_changed | ~is_known
    if is_revised.any():
        is_revised[~is_revised] = _in_revised_documents(rows[~is_revised], records, recognition)
    is_revised &= ~is_outdated
    if history.is_training:  # which must not take a record from the case that it has
        is_judged, counts = np.ones(len(rows), bool), is_changed & was_trained_on
    else:
        is_judged, counts = is_revised | was_trained_on | history.judges_all, ~is_outdated

    is_listed = is_known & is_judged
    versions = pd.DataFrame({"row": rows, "former": former, "counts": counts})[is_listed]
    versions["record"] = first_places(former[is_listed], archive)
    versions["since"] = first_places(former[is_listed], archive, "since")
    versions["is_revised"] = is_revised[is_listed]
    changes = _changes(rows[is_changed], former[is_changed], records, archive, recognition)
    is_other_payment = versions["row"].isin(_other_payments(changes, recognition))
    versions["since"] = versions["since"].mask(
        is_other_payment, place_of(history.number, versions["row"])
    )
    places = np.where(matches.equal == UNMATCHED, former, matches.equal)
    passed_over = pd.DataFrame({"row": rows, "place": places})[~is_judged]
    return Sifted(VERSIONS.validate(versions), changes, passed_over)


def _hashes(records: Path, part: int, recognition: Recognition) -> pd.DataFrame:
    """Return the ROW and the hashes of one part's records."""
    table = read_part(records, part)
    return recognition.hashes(table).assign(**{ROW: table[ROW]})


def _records_at(records: Path, rows: np.ndarray) -> pd.DataFrame:
    return in_order(pick(records, ROW, rows), ROW, rows)


def _is_outdated(matches: Matches, archive: Archive) -> np.ndarray:
    """Return True for each record that is an older version than the one that counts.

    That is so if the latter came in a later batch, or stands in this one too. A version that was
    replaced before is also older in a file that holds nothing new, which is taken for an old copy.
    """
    history, former, equal = archive.history, matches.former, matches.equal
    differs = (former != UNMATCHED) & (equal != former)
    later = [
        entry.number
        for entry in history.entries
        if entry.arrived > history.arrived and not entry.is_training
    ]
    is_outdated = np.isin(entry_of(former), later)
    is_outdated[differs] |= np.isin(former[differs], former[equal == former])
    # Of two replaced versions of one record, the last in the batch may be the newest again.
    is_outdated[differs] |= pd.Series(former[differs]).duplicated(keep="last").to_numpy()
    if not history.is_live and (equal != UNMATCHED).all():
        return differs
    return differs & is_outdated


def _in_revised_documents(
    unchanged: np.ndarray, records: Path, recognition: Recognition
) -> np.ndarray:
    """Return True for each of the `unchanged` rows whose document has a new or changed line."""
    roles = recognition.roles
    if not roles.document or not len(unchanged):
        return np.zeros(len(unchanged), bool)
    names = [ROW, *filter(None, [roles.document, roles.entity, roles.date])]
    documents = pd.concat(
        pd.Series(cell_hashes(pd.Series(document_keys(roles, part), dtype="str")), part[ROW])
        for part in read_parts(records, names)
    )
    is_unchanged = np.isin(documents.index, unchanged)
    theirs = documents.to_numpy()[is_unchanged]
    return np.isin(theirs, documents.to_numpy()[~is_unchanged]) & (theirs != NO_HASH)


def _changes(
    rows: np.ndarray, places: np.ndarray, records: Path, archive: Archive, recognition: Recognition
) -> pd.DataFrame:
    """Return the CHANGES of the batch's `rows`, whose former versions lie at `places`."""
    if not len(rows):
        return empty(CHANGES)
    old, new = archive.records_at(places), _records_at(records, rows)
    differences = differences_from_history(old, new, archive, recognition)
    runs = [archive.entries[number].run for number in entry_of(places)]
    return cell_changes(old, new, differences, recognition.roles.money, runs)


def _other_payments(changes: pd.DataFrame, recognition: Recognition) -> pd.Series:
    """Return the rows whose party, money or invoice number has changed: they count as later."""
    roles = recognition.roles
    names = [roles.entity, roles.reference, *(roles.money.columns if roles.money else [])]
    return changes["row"][changes["variable"].isin(names)]
