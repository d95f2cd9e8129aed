"""Measure detectors, feeds and entities."""
