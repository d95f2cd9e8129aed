"""Fitted models as plain data: a JSON tree, and one flat array for each number type.

Only classes marked `@stored`, and the toolbox's estimators, can be rebuilt, so that loading a
model runs no code that came with it.

In the tree, a list or a scalar stands for itself, and an object is one of these:

    {"array": dtype, "start": 0, "shape": [2, 3]}   a part of the flat array of that dtype
    {"class": name, "fields": {...}}                a `@stored` dataclass
    {"estimator": name, "fields": {...}}            a `StoredEstimator`
    {"fields": {...}}                               a dict
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from typing import Any, TypeVar, dataclass_transform

import numpy as np

T = TypeVar("T")

_STORABLE_CLASSES: dict[str, type] = {}  # by their qualified names
# The packages whose modules are imported on demand, when a stored model names a class of theirs.
_MODEL_PACKAGES = ("micad.core.", "micad.checks.", "micad.detectors.")


class StoredEstimator:
    """An object whose attributes are all plain data, and whose constructor needs no argument."""

    def __init_subclass__(cls, **options: Any) -> None:
        """Register each subclass as one that a stored model may hold."""
        super().__init_subclass__(**options)
        _STORABLE_CLASSES[_qualified_name(cls)] = cls


@dataclass_transform()
def stored(cls: type[T]) -> type[T]:
    """Make `cls` a dataclass that a stored model may hold. Its fields must be plain data."""
    _STORABLE_CLASSES[_qualified_name(cls)] = cls
    return dataclass(eq=False, repr=False)(cls)


def to_plain(model: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Return the JSON tree of `model`, and by dtype the flat arrays into which that tree points."""
    flattener = _Flattener()
    tree = flattener.flatten(model)
    return tree, {dtype: np.concatenate(pieces) for dtype, pieces in flattener.pieces.items()}


def from_plain(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild what `to_plain` took apart. A tuple comes back as a list."""
    if isinstance(tree, list):
        # Testing for text here saves a call for each of a category's many levels.
        return [item if type(item) is str else from_plain(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        end = tree["start"] + int(np.prod(tree["shape"]))
        return arrays[tree["array"]][tree["start"] : end].reshape(tree["shape"])
    state = {name: from_plain(value, arrays) for name, value in tree["fields"].items()}
    if "class" in tree:
        return _find_class(tree["class"])(**state)
    if "estimator" in tree:
        estimator = _find_class(tree["estimator"])()
        vars(estimator).update(state)
        return estimator
    return state


class _Flattener:
    """Turns objects into JSON trees, and collects their arrays in `pieces`, by dtype."""

    def __init__(self) -> None:
        """Start with no arrays."""
        self.pieces: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        self._lengths: Counter[str] = Counter()

    def flatten(self, value: Any) -> Any:
        """Return the JSON tree of `value`."""
        if type(value) in (str, int, float):
            return value
        if isinstance(value, np.ndarray):
            return self._add_array(value)
        if isinstance(value, StoredEstimator):
            state = dict(vars(value))
            return {"estimator": _qualified_name(type(value)), "fields": self._flatten_all(state)}
        if is_dataclass(value):
            state = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"class": _qualified_name(type(value)), "fields": self._flatten_all(state)}
        if isinstance(value, dict):
            return {"fields": self._flatten_all(value)}
        if isinstance(value, list | tuple):
            return [item if type(item) is str else self.flatten(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    def _flatten_all(self, state: dict[str, Any]) -> dict[str, Any]:
        """Return the JSON tree of each value of `state`, under the same names."""
        return {name: self.flatten(value) for name, value in state.items()}

    def _add_array(self, array: np.ndarray) -> dict[str, Any]:
        """Append `array` to the pieces of its dtype, and return the tree that points to it."""
        dtype = array.dtype.name
        start = self._lengths[dtype]
        self._lengths[dtype] += array.size
        self.pieces[dtype].append(array.ravel())
        return {"array": dtype, "start": start, "shape": array.shape}


def _find_class(name: str) -> type:
    """Return the storable class with this qualified name, importing its module if need be."""
    if name.startswith(_MODEL_PACKAGES):
        module, _, _ = name.rpartition(".")
        import_module(module)
    return _STORABLE_CLASSES[name]


def _qualified_name(cls: type) -> str:
    """Return a class's name with its module, such as `micad.core.trees.Trees`."""
    return f"{cls.__module__}.{cls.__name__}"
