"""Judging and ranking a table that lies in files, a part of its records at a time."""
