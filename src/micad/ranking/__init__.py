"""From findings to a queue: combine, hold back, weigh, group and repair. It runs no model."""
