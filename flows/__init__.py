"""The order of the stages, and serving them."""
