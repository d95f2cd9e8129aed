"""The detectors. In every one, higher means stranger."""
