"""Reading tables as people save them: sources in, typed and validated records out."""

from micad.reading.frames import conform, infer_columns, read_text_table
from micad.reading.ingestion import Ingested, ingest
from micad.reading.locations import fingerprint, is_table, is_url, redact

__all__ = [
    "Ingested",
    "conform",
    "fingerprint",
    "infer_columns",
    "ingest",
    "is_table",
    "is_url",
    "read_text_table",
    "redact",
]
