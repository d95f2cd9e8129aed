"""The checks that a model has. A new one is a module, and a line here."""

from micad.checks.across.entities import Entities
from micad.checks.across.repeats import Repeats
from micad.checks.base import Check
from micad.checks.toolbox import Toolbox
from micad.checks.value import Rarity, Value

# Classic MICAD is kept as it was published, with only the checks that the settings ask for.
FOR_EITHER_METHOD: list[type[Check]] = [Value, Rarity, Toolbox, Repeats, Entities]
FOR_CALIBRATED: list[type[Check]] = []
