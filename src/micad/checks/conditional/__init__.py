"""Calibrated MICAD: how improbable each value is, given the rest of its record."""
