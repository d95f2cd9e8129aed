"""From findings to a queue: combine, threshold, group, repair and word."""
