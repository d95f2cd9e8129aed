"""Comparing a batch with the reference as a whole: feed checks and drift.

docs/feed.md gives the rules. Throughout, *before* is the reference and *now* is the batch. The
thresholds are empirical choices. They ask for a large and clear change, since a false incident
sets a column aside and so hides real cases.
"""
