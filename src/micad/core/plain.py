"""Fitted models as plain data: a JSON tree, and one flat array for each number type.

Only classes marked `@stored`, and the toolbox's estimators, can be rebuilt, so that loading a
model runs no code that came with it.
"""

from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from typing import Any, TypeVar, dataclass_transform

import numpy as np

T = TypeVar("T")

_CLASSES: dict[str, type] = {}


class StoredEstimator:
    """An object whose attributes are all plain data, and whose constructor needs no argument."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _CLASSES[_name(cls)] = cls


@dataclass_transform()
def stored(cls: type[T]) -> type[T]:
    """Make `cls` a dataclass that a model may hold."""
    _CLASSES[_name(cls)] = cls
    return dataclass(eq=False, repr=False)(cls)


def to_plain(model: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Return the JSON tree of `model`, and the arrays into which that tree points."""
    pieces: dict[str, list[np.ndarray]] = {}
    used: dict[str, int] = {}

    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {key: convert(item) for key, item in items.items()}

    def convert(item: Any) -> Any:
        if type(item) in (str, int, float):
            return item
        if isinstance(item, np.ndarray):
            kind = item.dtype.name
            start = used.get(kind, 0)
            used[kind] = start + item.size
            pieces.setdefault(kind, []).append(item.ravel())
            return {"array": kind, "start": start, "shape": item.shape}
        if isinstance(item, StoredEstimator):
            return {"estimator": _name(type(item)), "fields": each(dict(vars(item)))}
        if is_dataclass(item):
            state = {field.name: getattr(item, field.name) for field in fields(item)}
            return {"class": _name(type(item)), "fields": each(state)}
        if isinstance(item, dict):
            return {"fields": each(item)}
        if isinstance(item, list | tuple):
            return [part if type(part) is str else convert(part) for part in item]
        return item.item() if isinstance(item, np.generic) else item

    tree = convert(model)
    return tree, {kind: np.concatenate(parts) for kind, parts in pieces.items()}


def from_plain(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild what `to_plain` took apart."""
    if isinstance(tree, list):
        return [part if type(part) is str else from_plain(part, arrays) for part in tree]
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        end = tree["start"] + int(np.prod(tree["shape"]))
        return arrays[tree["array"]][tree["start"] : end].reshape(tree["shape"])
    state = {key: from_plain(part, arrays) for key, part in tree["fields"].items()}
    if "class" in tree:
        return _class(tree["class"])(**state)
    if "estimator" in tree:
        estimator = _class(tree["estimator"])()
        vars(estimator).update(state)
        return estimator
    return state


def _class(name: str) -> type:
    """Only the modules that a model needs are loaded."""
    if name.startswith(("micad.core.", "micad.checks.", "micad.detectors.")):
        import_module(name.rpartition(".")[0])
    return _CLASSES[name]


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"
