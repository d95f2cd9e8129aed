"""The checks of a journal, whose records are the lines of double entries."""
