"""The wording of findings on a journal."""

from micad.schemas.journal_facts import (
    LateEntry,
    LateForOneDay,
    ManyUnbalanced,
    OfOneEntry,
    OfOnePoster,
    SeldomPoster,
    Unbalanced,
    UnusualPair,
    UnusualPosting,
)
from micad.wording.display import show
from micad.wording.sentences import clause


@clause.register
def _of_one_entry(cause: OfOneEntry) -> str:
    return f"The lines of entry {show(cause.entry)}"


@clause.register
def _unbalanced(facts: Unbalanced) -> str:
    words = f"Entry {show(facts.entry)} does not balance: "
    if facts.lines == 1:
        return words + f"its only line is {_posting(facts.debits - facts.credits)}"
    sides = [f"debits of {_size(facts.debits)}", f"credits of {_size(facts.credits)}"]
    larger, smaller = sides if facts.debits > facts.credits else reversed(sides)
    words += f"its {larger} exceed its {smaller} by {_size(facts.debits - facts.credits)}"
    if facts.account is None:
        return words
    line = f"the line on account {show(facts.account)}"
    if not facts.mended:
        return f"{words}. It would balance without {line}, {_posting(facts.amount)}"
    return (
        f"{words}. It would balance if {line} were {_posting(facts.mended)}, "
        f"in place of {_posting(facts.amount)}"
    )


@clause.register
def _many_unbalanced(cause: ManyUnbalanced) -> str:
    return "Many entries do not balance, so the extract may lack some of their lines"


@clause.register
def _unusual_pair(facts: UnusualPair) -> str:
    of_size = f" of up to {facts.longest} lines" if facts.longest else ""
    return (
        f"Entry {show(facts.entry)} debits account {show(facts.debited)} and credits account "
        f"{show(facts.credited)}. The reference has {facts.debited_entries:,} and "
        f"{facts.credited_entries:,} entries on them, and no other{of_size} posts one against "
        "the other"
    )


@clause.register
def _unusual_posting(facts: UnusualPosting) -> str:
    against = f" against account {show(facts.counter_account)}" if facts.counter_account else ""
    all_but = f"all but {facts.above:,}" if facts.above else "all"
    side = "debits" if facts.amount > 0 else "credits"
    return (
        f"Entry {show(facts.entry)} has {_posting(facts.amount)} to account "
        f"{show(facts.account)}{against}. Of the {facts.peers:,} such {side} in the reference, "
        f"half are up to {_size(facts.median)}, and {all_but} up to {_size(facts.ceiling)}"
    )


@clause.register
def _late_entry(facts: LateEntry) -> str:
    usual = {0: "by their date", 1: "within a day"}.get(
        facts.usual_days, f"within {facts.usual_days:,} days"
    )
    return (
        f"Entry {show(facts.entry)} is dated {facts.dated} and was made "
        f"{(facts.entered - facts.dated).days:,} days later, on {facts.entered}; "
        f"{facts.share:.0%} of the entries in the reference were made {usual}"
    )


@clause.register
def _late_for_one_day(cause: LateForOneDay) -> str:
    return f"Entries dated {cause.dated} that were made long afterwards"


@clause.register
def _seldom_poster(facts: SeldomPoster) -> str:
    others = f"only {facts.others:,} other" if facts.others else "no other"
    return (
        f"Entry {show(facts.entry)} was made by {show(facts.user)}, who made {others} of the "
        f"{facts.entries:,} entries on account {show(facts.account)} in the reference"
    )


@clause.register
def _of_one_poster(cause: OfOnePoster) -> str:
    return f"Entries by {show(cause.user)} on accounts where that user seldom posts"


def _size(amount: float) -> str:
    """Return an amount without its sign, with two decimals, or three if it has them."""
    return f"{abs(amount):,.3f}".removesuffix("0")


def _posting(amount: float) -> str:
    """Return `a debit of 452.00`, `a credit of 452.00` or `nothing`."""
    if not amount:
        return "nothing"
    return f"a {'debit' if amount > 0 else 'credit'} of {_size(amount)}"
