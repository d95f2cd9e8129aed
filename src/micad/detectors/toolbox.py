"""The detectors that the settings can switch on, by name."""

from collections.abc import Mapping
from typing import Any

from micad.config import InputError, suggestion
from micad.detectors.base import TableDetector
from micad.detectors.boxplot import Boxplot
from micad.detectors.dbscan import Dbscan
from micad.detectors.grubbs import Grubbs
from micad.detectors.lof import Lof
from micad.detectors.rare_values import RareValues
from micad.detectors.shares import Shares

DETECTORS: dict[str, type[TableDetector]] = {
    "boxplot": Boxplot,
    "grubbs": Grubbs,
    "dbscan": Dbscan,
    "lof": Lof,
    "rare_values": RareValues,
    "shares": Shares,
}


def build(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, TableDetector]:
    """Return an unfitted detector for each `[detectors.NAME]` section of the settings."""
    return {name: _build_one(name, parameters) for name, parameters in sections.items()}


def _build_one(name: str, parameters: Mapping[str, Any]) -> TableDetector:
    """Return the named detector with these parameters, or raise InputError if either is wrong."""
    if name not in DETECTORS:
        hint = suggestion(name, DETECTORS) or f" Choose from {', '.join(DETECTORS)}."
        raise InputError(f"Unknown detector '{name}' in the settings.{hint}")
    detector = DETECTORS[name]()
    detector.check_params(f"[detectors.{name}]", **parameters)
    return detector.set_params(**parameters)
