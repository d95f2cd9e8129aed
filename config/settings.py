"""All the settings, in groups by the first stage that reads them.

Each group extends the one before it. A stage is given its group alone, so it cannot read a setting
that is missing from the hash by which it is reused. docs/settings.md describes each key.
"""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from micad.config.audit import AuditSettings, NamedTest, Region
from micad.config.checks import ExceptionSettings, RuleSettings
from micad.config.detectors import DetectorSettings, MetricSettings, PeerGroupSettings
from micad.config.operations import (
    AppSettings,
    ComputeSettings,
    KeepSettings,
    LearningSettings,
    NightlySettings,
    PrefectSettings,
    PublishSettings,
)
from micad.config.reading import ColumnSettings, ReadingSettings
from micad.config.section import Section
from micad.config.tables import TableName, TableSettings

Method = Literal["calibrated", "classic"]
Group = TypeVar("Group", bound="IngestSettings")

# The roles that a setting can give to a column. `amount` comes apart, since a batch can change it.
_FITTED_ROLES = (
    *("entity", "date", "reference", "document", "quantity", "unit_price", "item"),
    *("currency", "account", "debit", "credit", "user", "entered", "entity_name"),
)
ROLE_SETTINGS = ("amount", *_FITTED_ROLES)
# A role's column. None leaves it to be found, and `false`, which is kept as NO_COLUMN, says that
# the table has none.
NO_COLUMN = ""
RoleColumn = Annotated[
    str | None, BeforeValidator(lambda name: NO_COLUMN if name is False else name)
]

# A batch is scored under its model's values of these keys, whatever its own settings say.
FIXED_BY_MODEL = (
    "method",
    "id",
    "ignore",
    "clean_only",
    *_FITTED_ROLES,
    "base_currency",
    "rates",
    "false_alarm_rate",
    "weights",
    "peer_groups",
    "detectors",
)


class IngestSettings(Section):
    """How a table is read, and every setting that names a column and so bears on its kind."""

    id: str | None = None
    ignore: list[str] = []
    label: str | None = None
    positive: str | int | bool | None = None
    negative: str | int | bool | None = None
    entity: RoleColumn = None
    amount: RoleColumn = None
    date: RoleColumn = None
    reference: RoleColumn = None
    document: RoleColumn = None
    quantity: RoleColumn = None
    unit_price: RoleColumn = None
    item: RoleColumn = None
    currency: RoleColumn = None
    account: RoleColumn = None
    debit: RoleColumn = None
    credit: RoleColumn = None
    user: RoleColumn = None
    entered: RoleColumn = None
    entity_name: RoleColumn = None
    weights: dict[str, NonNegativeFloat] = {}
    rename: dict[str, str] = {}
    columns: dict[str, ColumnSettings] = {}
    reading: ReadingSettings = ReadingSettings()
    peer_groups: PeerGroupSettings = PeerGroupSettings()
    tables: dict[TableName, TableSettings] = {}

    def given(self) -> dict[str, Any]:
        """Return only what the user set, as plain data."""
        return self.model_dump(mode="json", exclude_unset=True)

    def only(self, group: type[Group]) -> Group:
        """Return the settings of `group`. Those that it has and these lack keep their defaults."""
        return group.model_validate(
            {key: value for key, value in self.given().items() if key in group.model_fields}
        )


class FitSettings(IngestSettings):
    """What a fit depends on. Rules count too, since scores are calibrated with their findings."""

    method: Method = "calibrated"
    clean_only: bool = False
    materiality: NonNegativeFloat | None = None
    base_currency: str | None = None
    rates: str | None = None
    false_alarm_rate: float = Field(0.01, gt=0, le=0.5)
    rules: list[RuleSettings] = []
    detectors: dict[str, DetectorSettings] = {}


class CheckSettings(FitSettings):
    """What the checks' findings depend on."""

    approval_limits: list[PositiveFloat] = []
    exceptions: list[ExceptionSettings] = []

    def with_exceptions(self, exceptions: list[ExceptionSettings]) -> Self:
        """Return a copy whose exceptions are these."""
        return self.model_copy(update={"exceptions": exceptions})


class ModelSettings(CheckSettings):
    """All that a stored model remembers."""

    review_budget: int = Field(200, ge=1, le=5000)
    metrics: MetricSettings = MetricSettings()
    learning: LearningSettings = LearningSettings()


class Settings(ModelSettings):
    """Everything that `micad.toml` can say of one feed, with where and when the work runs."""

    nightly: NightlySettings = NightlySettings()
    publish: PublishSettings = PublishSettings()
    keep: KeepSettings = KeepSettings()
    prefect: PrefectSettings = PrefectSettings()
    app: AppSettings = AppSettings()
    compute: ComputeSettings = ComputeSettings()
    holidays: Region | None = None
    tests: list[NamedTest] = []
    audit: AuditSettings = AuditSettings()

    def of_model(self) -> dict[str, Any]:
        """Return, as plain data, what the user set of the settings that a model remembers."""
        return self.only(ModelSettings).given()

    def for_any_table(self) -> "Settings":
        """Return these without all that is said of one table: its columns, rules and money."""
        of_table = set(CheckSettings.model_fields) - {"method", "false_alarm_rate"}
        return Settings.model_validate({k: v for k, v in self.given().items() if k not in of_table})

    def for_workers(self) -> "Settings":
        """Return these without the machine's own, so that workers get no database's URL."""
        return Settings.model_validate(self.of_model())
