"""One thin Prefect task a stage, and the artifacts that they publish."""
