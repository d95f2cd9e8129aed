"""Two functions of `micad.wording`, under the names by which `model.cases` imports them."""

from micad.wording import expectation, show

__all__ = ["expectation", "show"]
