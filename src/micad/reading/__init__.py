"""Reading tables as people save them: sources in, typed and validated records out.

Start at `ingestion.py` for files and databases, or at `frames.py` for tables in memory. Behind
them, the modules do five jobs:

- Opening a source: sources, locations, downloads, folders, versioned_tables, limits.
- Reading a format into blocks: delimited, json_files, parquet, databases, web_pages and workbooks,
  which use text_files, charsets, separators, fields, printed_lists, datev, sheets, xlsx, header and
  header_grid.
- Settling each column: samples, roles, kinds, codes, name_hints, conventions, units, names and
  missing_columns.
- Converting cells: values, numerals, dates, calendars, placeholders, yes_no, labels and written,
  on top of arrays, cells and blanks.
- Sorting the rows: spool, headings, outlines, screening, rejected, chunks, and totals with
  subtotals, footers and sums.

Two more write corrections as their source writes its cells: imitating and patching.
"""

from micad.reading.chunks import ChunkWriter
from micad.reading.folders import is_table
from micad.reading.frames import as_frame, conform, infer_columns, read_text_table
from micad.reading.ingestion import Ingested, ingest
from micad.reading.locations import fingerprint, is_url, redact
from micad.reading.spool import NoRows
from micad.reading.written import stray_cells

__all__ = [
    "ChunkWriter",
    "Ingested",
    "NoRows",
    "as_frame",
    "conform",
    "fingerprint",
    "infer_columns",
    "ingest",
    "is_table",
    "is_url",
    "read_text_table",
    "redact",
    "stray_cells",
]
