"""The notes of a report on what the checks assumed, skipped or held back."""

from collections.abc import Mapping, Sequence

from micad.wording.display import show

REPEATS_BY_CHANCE = "Repeated records were not listed: many records here are equal by chance."


def roles_taken(columns: Mapping[str, str]) -> str:
    """Return the note on which column was taken for each role, given the columns by role."""
    taken = ", ".join(f"'{name}' as the {role}" for role, name in columns.items())
    return f"Taken: {taken}."


def refunds_are_usual(variable: str, share: float) -> str:
    """Return the note on an amount that is negative in this share of the reference."""
    return f"{variable} is negative in {share:.0%} of the reference, so refunds are taken as usual."


def nominal_prices_are_usual(variable: str, share: float, examples: Sequence[float]) -> str:
    """Return the note on an amount that is next to nothing in this share of the reference."""
    prices = " or ".join(map(show, examples))
    return (
        f"{variable} is nominal, such as {prices}, in {share:.0%} of the reference, "
        "which is taken as usual."
    )


def check_skipped(check: str, why: str) -> str:
    """Return the note on a check that could not be fitted."""
    return f"The check '{check}' did not run: {why}."


def too_little_at_stake(materiality: float) -> str:
    """Return why a finding on a trifling amount was held back."""
    return f"less than {materiality:,g} is at stake"
