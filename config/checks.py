"""The user's own rules, and their exceptions to what micad finds."""

from datetime import date

from pydantic import Field

from micad.config.section import Section


class RuleSettings(Section):
    """A rule of the user's own.

    Attributes:
        name: What a finding calls it.
        holds: An SQL condition. A record for which it is false becomes a case.
    """

    name: str = Field(min_length=1)
    holds: str = Field(min_length=1)


class ExceptionSettings(Section):
    """Findings that are known and fine, and so are held back.

    Attributes:
        when: An SQL condition, which is true for the records concerned.
        why: The reason, under which the report counts what was held back.
        check: The check or checks whose findings it covers; all, if None.
        variable: The column whose findings it covers; all, if None.
        until: The last day on which it applies; None if it does not end.
    """

    when: str = Field(min_length=1)
    why: str = Field(min_length=1)
    check: str | list[str] | None = None
    variable: str | None = None
    until: date | None = None


class ListSettings(Section):
    """A master list of the values that a column may hold.

    Attributes:
        source: The table that has the list. A path is relative to the settings' file.
        column: The list's column in that table.
    """

    source: str
    column: str
