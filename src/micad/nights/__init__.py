"""Nightly operation of one feed: its inbox or query, its batches, and what expires."""
