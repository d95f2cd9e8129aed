"""A first look at a file that was dropped on the app: verdicts, the feed's table, or another."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np

from micad.config import InputError, Settings
from micad.config.reading import ReadingSettings
from micad.data.related.joining import for_own_columns
from micad.reading.arrays import to_mask
from micad.reading.blocks import RowBlock
from micad.reading.cells import tidy
from micad.reading.names import align_names, find_name, resolve_column_names
from micad.reading.sources import open_source
from micad.schemas.columns import own_columns
from micad.store.feeds import Feed
from micad.store.model_info import columns_of_model

Content = Literal["verdicts", "the feed's table", "another table"]

# A list of verdicts has an id, and at most a verdict, a comment, a column and its right value.
_MOST_COLUMNS_OF_VERDICTS = 5


def content_of(path: Path, feed: Feed, settings: Settings) -> Content:
    """Return what a file holds, going by its first rows. Raises InputError if it is no table."""
    block = None
    with suppress(InputError):  # the feed's way of reading, such as a sheet's name, may not fit
        block = _first_block(path, settings.reading)
    if block is None or not _is_table(block):
        block = _first_block(path, ReadingSettings())
    if block is None or not _is_table(block):
        raise InputError(
            f"{path.name} is no table: it has no rows of values under a line of column names."
        )
    names, current = block.names, feed.current()
    is_sheet = find_name("key", names) and find_name("sample", names)
    if find_name("verdict", names) and (is_sheet or len(names) <= _MOST_COLUMNS_OF_VERDICTS):
        return "verdicts"

    if current:
        known = [
            column.name for column in own_columns(columns_of_model(feed.model_folder(current)))
        ]
        shared = set(align_names(names, known, settings.rename)) & set(known)
        return "the feed's table" if len(shared) >= len(known) / 2 else "another table"
    try:
        resolve_column_names(for_own_columns(settings), align_names(names, [], settings.rename))
    except InputError:
        return "another table"
    return "the feed's table"


def _first_block(path: Path, options: ReadingSettings) -> RowBlock | None:
    """Return a file's first rows, or None if it has none."""
    try:
        with open_source(str(path), options, {}) as tables:
            return next(filter(len, tables[0].blocks()), None)
    except InputError as error:
        raise InputError(str(error).replace(str(path), path.name)) from None


def _is_table(block: RowBlock) -> bool:
    """Return True if most rows fit the header, and hold several values or one that is no prose."""
    filled = np.sum([to_mask(tidy(cells).is_valid()) for cells in block.arrays], axis=0)
    fits = filled >= 2
    if len(block.names) == 1:
        fits = np.array([len(str(cell).split()) <= 2 for cell in block.arrays[0].to_pylist()])
    fits[list(block.faults)] = False
    return bool(fits.sum() > max(len(block) / 2, 1) or fits.all())
