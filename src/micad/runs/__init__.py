"""A run from the outside: opening and reopening it, its sources, and exporting its findings."""
