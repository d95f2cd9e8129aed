"""The wording of findings on a ledger."""

from micad.schemas.facts import (
    REFERENCE_RUN,
    AmountStandsOut,
    AmountTooHigh,
    ChangedAfterwards,
    ChangedDetail,
    Document,
    DocumentTwice,
    DwarfsTheRest,
    FirstPayment,
    OddDigits,
    PaidMoreThanOnce,
    PaidTwice,
    PeerPayments,
    RunSentTwice,
    SameDocument,
    SplitPurchase,
    TotalTooHigh,
    Twin,
    UnusualCurrency,
    UnusualForItem,
    WrongRate,
)
from micad.wording.display import listing, money, period, show
from micad.wording.sentences import clause
from micad.wording.values import expectation

RATES_UNUSED = "The rates were not used: no column of currencies was found. Set `currency`."

_RELATIONS = {
    "same": "the same",
    "reformatted": "the same but for letters, zeros or punctuation",
    "suffixed": "the same but for its ending",
    "extended": "the same but for characters more or less",
    "transposed": "the same but for two characters exchanged",
    "mistyped": "the same but for one character",
    "next": "the same but for one character",
}


@clause.register
def _amount_too_high(facts: AmountTooHigh) -> str:
    amount = facts.amount
    return (
        f"{amount.variable} is {money(amount.value)}; expected {expectation(amount)}, "
        f"from {_peers(facts.peers)}{_remark_on_party(facts.peers)}"
    )


@clause.register
def _amount_stands_out(facts: AmountStandsOut) -> str:
    which = f"all but {facts.also_apart} are up to" if facts.also_apart else "the largest is"
    return (
        f"{facts.variable} is {money(facts.amount)}; expected about {money(facts.usual)}, from "
        f"{_peers(facts.peers)}, of which {which} {money(facts.ceiling)}"
    )


@clause.register
def _dwarfs_the_rest(facts: DwarfsTheRest) -> str:
    amount, ceiling = money(facts.amount), money(facts.ceiling)
    if facts.is_total:
        return f"{amount} is about the sum of all other amounts, so the row may be a total"
    return f"{amount} dwarfs the table's ordinary amounts, which end at {ceiling}"


@clause.register
def _paid_twice(facts: PaidTwice) -> str:
    amount = _money(facts.amount, facts.currency)
    return (
        f"{amount} to {show(facts.party)} looks {_verb(facts.amount)} twice: {_where_else(facts)}"
    )


def _where_else(facts: PaidTwice) -> str:
    """Return where a duplicate's twin is, and how their invoice numbers compare."""
    twin = facts.twin
    words = f"also in {_name_of(twin)}, on {twin.day}"
    if twin.party != facts.party:
        words += f", to {show(twin.party)}"
    if facts.relation != "different":
        theirs, ours = show(twin.reference), show(facts.reference)
        numbers = ours if ours == theirs else f"{theirs} and {ours}"
        words += f"; {facts.reference_variable} is {_RELATIONS[facts.relation]} ({numbers})"
    return words


@clause.register
def _paid_more_than_once(cause: PaidMoreThanOnce) -> str:
    return f"{show(cause.amount)} to {show(cause.party)} looks {_verb(cause.amount)} more than once"


def _verb(amount: float) -> str:
    """Return `paid`, or `credited` for a negative amount."""
    return "credited" if amount < 0 else "paid"


@clause.register
def _run_sent_twice(cause: RunSentTwice) -> str:
    parties = show(cause.party) if cause.parties == 1 else f"{cause.parties:,} parties"
    words = (
        f"{cause.payments:,} payments to {parties} ({period(cause.first, cause.last)}) repeat "
        f"payments of {period(cause.first_before, cause.last_before)}"
    )
    return words if cause.parties == 1 else f"A payment run looks sent twice: {words}"


@clause.register
def _split_purchase(facts: SplitPurchase) -> str:
    return (
        f"{facts.payments} payments to {show(facts.party)} ({period(facts.first, facts.last)}) "
        f"are each under the limit of {show(facts.limit)}, and come to {show(facts.total)}"
    )


@clause.register
def _first_payment(facts: FirstPayment) -> str:
    span = f"{facts.days:,.0f} days"
    if facts.is_new_party:
        span = f"the ledger, which goes back {span}"
    amount = _money(facts.amount, facts.currency)
    return f"{amount} is the first payment to {show(facts.party)} in {span}"


@clause.register
def _changed_detail(facts: ChangedDetail) -> str:
    return (
        f"{facts.variable} of {show(facts.party)} changed to {show(facts.new)}, "
        f"from {show(facts.old)}"
    )


@clause.register
def _changed_afterwards(facts: ChangedAfterwards) -> str:
    when = "its case was dismissed" if facts.was_dismissed else "the record first came"
    return (
        f"{facts.variable} was changed from {show(facts.before)} to {show(facts.after)}, "
        f"after {when}"
    )


@clause.register
def _odd_digits(facts: OddDigits) -> str:
    trait = "are round" if facts.leading_digit is None else f"begin with {facts.leading_digit}"
    return (
        f"Of the amounts paid to {show(facts.party)}, {facts.count} of {facts.total} {trait}, "
        f"and {facts.usual_share:.0%} of all parties'"
    )


@clause.register
def _document(document: Document) -> str:
    words = f"{document.variable} {show(document.number)}"
    return f"{words} of {show(document.party)}" if document.party else words


@clause.register
def _same_document(cause: SameDocument) -> str:
    return f"{clause(cause.document)} has several lines to check"


@clause.register
def _document_twice(facts: DocumentTwice) -> str:
    total = _money(facts.paid.amount, facts.paid.currency)
    lines = "1 line" if facts.lines == 1 else f"{facts.lines:,} lines"
    return (
        f"{clause(facts.document)}, {total} in {lines}, looks entered twice: "
        f"{_where_else(facts.paid)}"
    )


@clause.register
def _total_too_high(facts: TotalTooHigh) -> str:
    return (
        f"{clause(facts.document)} comes to {_money(facts.total, facts.currency)} in "
        f"{facts.lines:,} lines; expected about {show(facts.usual)}, from the party's "
        f"{facts.others:,} other documents"
    )


@clause.register
def _unusual_for_item(facts: UnusualForItem) -> str:
    return (
        f"{facts.variable} is {show(facts.value)}; expected about {show(facts.usual)}, "
        f"from the {facts.lines:,} lines of {show(facts.item)}"
    )


@clause.register
def _wrong_rate(facts: WrongRate) -> str:
    words = (
        f"{_money(facts.amount, facts.currency)} was converted at {facts.rate:.4g}; "
        f"expected about {facts.usual:.4g}"
    )
    if facts.fitting_currency:
        words += f". The rate is that of {facts.fitting_currency}, so the currency may be wrong"
    return words


@clause.register
def _unusual_currency(facts: UnusualCurrency) -> str:
    return (
        f"{_money(facts.amount, facts.currency)} is in an unusual currency for "
        f"{show(facts.party)}, whose {facts.records:,} other records are in {facts.usual}"
    )


def currencies_judged_apart(base: str, others: list[str]) -> str:
    """Return the note on the currencies that have no rate."""
    return (
        f"There is no rate for {', '.join(others)}. Each is judged and ranked against its own "
        f"usual amounts, and only {base or 'converted money'} counts as money at stake. "
        "Set `rates` to compare them."
    )


def base_currency_differs(taken: str, chosen: str) -> str:
    """Return the note on a table that converts its amounts to another currency than the chosen."""
    return f"Money is in {taken}, to which the table converts it. For {chosen}, set `rates` too."


def _money(amount: float, currency: str | None) -> str:
    """Return `1,250.50 USD`, or the amount alone where the currency has no name."""
    return f"{money(amount)} {currency}" if currency else money(amount)


def _peers(peers: PeerPayments) -> str:
    """Return `the 12 other records with supplier = Capita`."""
    which = f"with {listing({peers.variable: peers.value})}" if peers.variable else "of the ledger"
    others = "reference records" if peers.of_reference else "other records"
    return f"the {peers.count:,} {others} {which}"


def _remark_on_party(peers: PeerPayments) -> str:
    """Return why the party's own payments were not the peers; nothing if they were."""
    if peers.variable == peers.party_variable:
        return ""
    if peers.party is None:
        return f"; {peers.party_variable} is blank"
    return f"; {peers.party_variable} {show(peers.party)} has hardly any"


def _name_of(twin: Twin) -> str:
    """Return `C0042`, or `row 17 of the reference`."""
    name = twin.id or f"row {twin.row}"
    if twin.run is None:
        return name
    if twin.run == REFERENCE_RUN:
        return f"{name} of the reference"
    return f"{name} of an earlier batch" if twin.id else f"{name} of run {twin.run}"
