"""Settings for peer groups and for judging detectors against labels."""

from pydantic import ConfigDict, Field

from micad.config.section import Section


class PeerGroupSettings(Section):
    """How records are grouped, and how far from its group a value must lie to count."""

    by: str | None = None
    count: int | None = Field(None, ge=1)
    deviations: float = Field(4.0, gt=0)
    min_size: int = Field(30, ge=2)


class DetectorSettings(Section):
    """`weight` is a detector's say in the queue. The detector itself checks its other keys."""

    model_config = ConfigDict(extra="allow")

    weight: float = Field(0.0, ge=0)


class MetricSettings(Section):
    """The cost/benefit matrix, and the weight of recall in F-beta."""

    caught: float = 5.0
    missed: float = -5.0
    false_alarm: float = -1.0
    passed: float = 0.1
    beta: float = Field(1.0, gt=0)
