"""Prefect's server and runner."""

import os

# Prefect reads these when it is first imported, and a server that we start inherits them.
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("DO_NOT_TRACK", "1")
