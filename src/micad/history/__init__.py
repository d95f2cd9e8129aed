"""A feed's memory: each record once, by its newest version, and what a new version means."""
