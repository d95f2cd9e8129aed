"""The Prefect flows."""

import micad.runtime  # noqa: F401  (switches Prefect's analytics off, before Prefect is imported)
