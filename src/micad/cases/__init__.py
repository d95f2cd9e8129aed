"""Cases: what a person decides with one verdict."""
