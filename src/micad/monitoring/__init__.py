"""Comparing a batch with the reference as a whole: feed checks and drift."""
