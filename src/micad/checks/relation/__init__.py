"""Checks of records against their related tables."""
