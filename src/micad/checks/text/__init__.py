"""Checks of categories, ids, codes and short text."""
