"""The check that verdicts teach."""
