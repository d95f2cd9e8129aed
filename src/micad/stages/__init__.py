"""The stages of a run. Each reads files and writes files, and knows nothing of Prefect."""
