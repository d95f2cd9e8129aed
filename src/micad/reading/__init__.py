"""Reading tables as people save them: sources in, typed and validated records out."""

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
