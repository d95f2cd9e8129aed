"""pandera contracts for the input and for every output table."""
