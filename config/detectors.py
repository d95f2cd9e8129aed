"""Settings for peer groups, for the toolbox's detectors, and for judging them against labels."""

from pydantic import ConfigDict, Field

from micad.config.section import Section


class PeerGroupSettings(Section):
    """The section `[peer_groups]`.

    Attributes:
        by: The column whose values are the groups. Unset, the groups are k-means clusters.
        count: The most clusters to make. Unset, the best silhouette decides.
        deviations: How many standard deviations from its group's mean a value must lie to count.
        min_size: The fewest records of a group.
    """

    by: str | None = None
    count: int | None = Field(None, ge=1)
    deviations: float = Field(4.0, gt=0)
    min_size: int = Field(30, ge=2)


class DetectorSettings(Section):
    """A section `[detectors.NAME]`. Its other keys are parameters, which the detector checks.

    Attributes:
        weight: The weight of the detector's findings in the queue. With 0, it only adds a column.
    """

    model_config = ConfigDict(extra="allow")

    weight: float = Field(0.0, ge=0)


class MetricSettings(Section):
    """The section `[metrics]`: the utility of each outcome for one record, and beta.

    Attributes:
        caught: Of an anomaly that is flagged.
        missed: Of an anomaly that is not.
        false_alarm: Of a normal record that is flagged.
        passed: Of a normal record that is not.
        beta: How many times as much recall counts as precision, in F-beta.
    """

    caught: float = 5.0
    missed: float = -5.0
    false_alarm: float = -1.0
    passed: float = 0.1
    beta: float = Field(1.0, gt=0)
