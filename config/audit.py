"""The settings of the named tests, and of the working papers."""

from typing import Annotated

from pydantic import AfterValidator, Field

from micad.config.section import Section


def _known_region(region: str) -> str:
    import holidays

    country, _, part = region.upper().partition("-")
    try:
        holidays.country_holidays(country, part or None)
    except NotImplementedError:
        raise ValueError(
            f"no holidays are known for {region[:20]!r}; write an ISO code such as 'US' or 'GB-ENG'"
        ) from None
    return region.upper()


Region = Annotated[str, AfterValidator(_known_region)]


class NamedTest(Section):
    """A test that lists every hit.

    Attributes:
        rule: What a hit is, in one sentence.
        sql: One query, with a row for each hit. It can read `population`.
        where: An SQL condition on `roles`, which chooses that population.
        population: The same in words.
    """

    name: str = Field(min_length=1, max_length=100)
    rule: str = ""
    sql: str = Field(min_length=1)
    where: str = "true"
    population: str = "records"


class AuditSettings(Section):
    """How the tests are run, and how the sample is drawn. docs/audit.md describes each key."""

    keywords: list[Annotated[str, Field(min_length=1)]] = [
        *("adjustment", "bribe", "cash", "correction", "do not use", "dummy", "error"),
        *("facilitation", "gift", "misc", "miscellaneous", "override", "personal", "plug"),
        *("suspense", "test", "urgent", "write off", "write-off"),
    ]
    sample_size: int = Field(60, ge=1, le=5000)
    confidence: float = Field(0.95, ge=0.5, lt=1)
    seed: int = Field(0, ge=0)
    seconds: float = Field(60, gt=0)
    megabytes: int = Field(2000, ge=50)
