"""A fitted model: the checks and the ranker that a recipe gives."""
