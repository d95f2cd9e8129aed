"""The checks that a model has. A new one is a module, and a line here."""

from micad.checks.across.entities import Entities
from micad.checks.across.period import PeriodCheck
from micad.checks.across.repeats import Repeats
from micad.checks.base import Check
from micad.checks.date_order import DateOrder
from micad.checks.document.items import Items
from micad.checks.journal.account_pairs import AccountPairs
from micad.checks.journal.balance import Balance
from micad.checks.journal.lateness import Lateness
from micad.checks.journal.posters import Posters
from micad.checks.journal.postings import Postings
from micad.checks.money.amounts import Amount
from micad.checks.money.currencies import Currencies
from micad.checks.money.largest import Largest
from micad.checks.money.ledger import LedgerCheck
from micad.checks.relation.masters import Masters
from micad.checks.relation.sums import RelatedSums
from micad.checks.rules import Rules
from micad.checks.text.dependency import Dependencies
from micad.checks.text.formats import Format, Identifiers
from micad.checks.text.missing import Missing
from micad.checks.text.spelling import Spelling
from micad.checks.text.stray_text import Type
from micad.checks.text.swaps import Swaps
from micad.checks.toolbox import Toolbox
from micad.checks.value import RarityCheck, ValueCheck

# Classic MICAD is kept as it was published, with only the checks that the settings ask for.
FOR_EITHER_METHOD: list[type[Check]] = [
    ValueCheck,
    RarityCheck,
    Toolbox,
    Rules,
    Type,
    Repeats,
    Entities,
    Masters,
    RelatedSums,
]
FOR_CALIBRATED: list[type[Check]] = [
    Spelling,
    Format,
    Identifiers,
    Dependencies,
    Swaps,
    Missing,
    Amount,
    Largest,
    Currencies,
    Items,
    LedgerCheck,
    PeriodCheck,
    DateOrder,
    Balance,
    AccountPairs,
    Postings,
    Lateness,
    Posters,
]
