"""The wording of findings on a ledger."""

from micad.schemas.facts import (
    REFERENCE_RUN,
    AmountInflated,
    AmountTooHigh,
    ChangedDetail,
    FirstPayment,
    OddDigits,
    PaidMoreThanOnce,
    PaidTwice,
    PeerPayments,
    SplitPurchase,
    Twin,
)
from micad.wording.display import listing, period, show
from micad.wording.sentences import clause
from micad.wording.values import expectation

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
    words = (
        f"{amount.variable} is {show(amount.value)}; expected {expectation(amount)}, "
        f"from {_peers(facts.peers)}"
    )
    if facts.is_largest:
        words += ", and none was so large"
    return words + _remark_on_party(facts.peers)


@clause.register
def _amount_inflated(facts: AmountInflated) -> str:
    return (
        f"{facts.variable} is {show(facts.amount)}; {show(facts.likelier)} would be likelier "
        f"among {_peers(facts.peers)}{_remark_on_party(facts.peers)}"
    )


@clause.register
def _paid_twice(facts: PaidTwice) -> str:
    twin = facts.twin
    words = (
        f"{show(facts.amount)} to {show(facts.party)} looks paid twice: "
        f"also in {_name_of(twin)}, on {twin.day}"
    )
    if twin.party != facts.party:
        words += f", to {show(twin.party)}"
    if facts.relation != "different":
        theirs, ours = show(twin.reference), show(facts.reference)
        numbers = ours if ours == theirs else f"{theirs} and {ours}"
        words += f"; {facts.reference_variable} is {_RELATIONS[facts.relation]} ({numbers})"
    return words


@clause.register
def _paid_more_than_once(cause: PaidMoreThanOnce) -> str:
    return f"{show(cause.amount)} to {show(cause.party)} looks paid more than once"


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
    return f"{show(facts.amount)} is the first payment to {show(facts.party)} in {span}"


@clause.register
def _changed_detail(facts: ChangedDetail) -> str:
    return (
        f"{facts.variable} of {show(facts.party)} changed to {show(facts.new)}, "
        f"from {show(facts.old)}"
    )


@clause.register
def _odd_digits(facts: OddDigits) -> str:
    trait = "are round" if facts.leading_digit is None else f"begin with {facts.leading_digit}"
    return (
        f"Of the amounts paid to {show(facts.party)}, {facts.count} of {facts.total} {trait}, "
        f"and {facts.usual_share:.0%} of all parties'"
    )


def _peers(peers: PeerPayments) -> str:
    """Return `the 12 other payments with supplier = Capita`."""
    which = f"with {listing({peers.variable: peers.value})}" if peers.variable else "of the ledger"
    return f"the {peers.count:,} other payments {which}"


def _remark_on_party(peers: PeerPayments) -> str:
    """Return why the party's own payments were not the peers; nothing if they were."""
    if peers.variable == peers.party_variable:
        return ""
    return f"; {peers.party_variable} {show(peers.party)} has hardly any"


def _name_of(twin: Twin) -> str:
    """Return `C0042`, or `row 17 of the reference`."""
    name = twin.id or f"row {twin.row}"
    if twin.run is None:
        return name
    if twin.run == REFERENCE_RUN:
        return f"{name} of the reference"
    return f"{name} of an earlier batch" if twin.id else f"{name} of run {twin.run}"
