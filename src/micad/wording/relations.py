"""The wording of the findings against related tables, and of how each table was used."""

from micad.schemas.relation_facts import DiffersFromTable, MarkedParty, NotInTable, SumAgainstTable
from micad.schemas.tables import TableUse
from micad.wording.display import show
from micad.wording.sentences import clause

_MARKS = {
    "blocked_by": "is blocked or inactive in {table}: {text}",
    "name": "says that it is not to be used",
    "shares_its_account_with": "has the same bank account as {text}",
    "also_entered_as": "seems to be in {table} twice, also as {text}",
}
_VERSION_CHARACTERS = 12  # of a hash, which tell two versions apart


@clause.register
def _not_in_table(facts: NotInTable) -> str:
    key = " with ".join(f"{name} {show(value)}" for name, value in facts.key.items())
    return f"{key} is not in {facts.table}"


@clause.register
def _marked_party(facts: MarkedParty) -> str:
    words = _MARKS[facts.mark].format(table=facts.table, text=facts.text[:200])
    return f"{facts.variable} {show(facts.party)} {words}"


@clause.register
def _differs_from_table(facts: DiffersFromTable) -> str:
    value, due = (show(value, facts.variable) for value in (facts.value, facts.due))
    return f"{facts.variable} is {value}; {facts.other} is {due}"


@clause.register
def _sum_against_table(facts: SumAgainstTable) -> str:
    total, due = show(float(facts.total)), show(float(facts.due))
    gap = show(round(abs(facts.total - facts.due), 4))
    over = f" over {facts.records:,} records" if facts.records > 1 else ""
    return (
        f"{facts.variable} comes to {total}{over} for {facts.key} {show(facts.value)}, which is "
        f"{gap} {'more' if facts.total > facts.due else 'less'} than {facts.other}, {due}"
    )


def table_use(use: TableUse) -> str:
    """Return a sentence on a related table's version, its key, and how well that matches."""
    version = f", version {use.version[:_VERSION_CHARACTERS]}" if use.version else ""
    unread = f", and {use.rejected:,} rows that are none or cannot be read" if use.rejected else ""
    table = f"The table {use.name} ({use.records:,} records{unread}{version})"
    if not use.on:
        accounts = "Its bank accounts are compared with the parties'. " if use.has_accounts else ""
        return (
            f"{table} is not joined. {accounts}A model joins the tables that it was trained with."
        )
    key = " and ".join(f"'{ours}' = '{theirs}'" for ours, theirs in use.on.items())
    summed = ", with its lines added up" if use.is_summed else ""
    return f"{table} is joined on {key}{summed}: {use.matched:,} of {use.keyed:,} records match."
