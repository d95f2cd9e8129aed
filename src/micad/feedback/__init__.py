"""Verdicts, and learning from them."""
