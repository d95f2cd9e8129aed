"""Checks of what is odd only across records: repeats, and entities that lean or burst."""
