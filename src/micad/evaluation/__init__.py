"""Metrics: of detectors against labels, and of how well each variable is predicted."""
