"""The user's own rules, and their exceptions to what micad finds."""

from datetime import date

from pydantic import Field

from micad.config.section import Section


class RuleSettings(Section):
    """A record for which the SQL condition `holds` is false becomes a case."""

    name: str = Field(min_length=1)
    holds: str = Field(min_length=1)


class ExceptionSettings(Section):
    """Findings on a record for which the SQL condition `when` is true are known, and fine."""

    when: str = Field(min_length=1)
    why: str = Field(min_length=1)
    check: str | list[str] | None = None
    variable: str | None = None
    until: date | None = None


class ListSettings(Section):
    """A master list: a column of another table, whose path is relative to the settings' file."""

    source: str
    column: str
