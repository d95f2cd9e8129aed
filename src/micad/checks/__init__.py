"""Checks make findings. docs/design.md shows how to add one."""
