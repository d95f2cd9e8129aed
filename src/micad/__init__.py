"""Find the records in a table that are worth checking."""
