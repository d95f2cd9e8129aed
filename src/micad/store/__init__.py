"""The folder that holds runs, models and verdicts."""
