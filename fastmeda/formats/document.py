"""A model as plain data: steps become `Record`s, and those become JSON with a list of arrays beside it."""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from fastmeda._core.types import Array

Json: TypeAlias = None | bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"]


@dataclasses.dataclass
class Record:
    """One step as a file holds it. `fitted` is empty if the step was not fitted."""

    tag: str
    params: dict[str, object]
    fitted: dict[str, object] = dataclasses.field(default_factory=dict)


def map_items(function: Callable[[object], object], value: object) -> object:
    """A list, tuple, dict or record with `function` applied to what it holds. Any other value is returned."""
    match value:
        case list():
            return [function(item) for item in value]
        case tuple():
            return tuple(function(item) for item in value)
        case dict():
            return {key: function(item) for key, item in value.items()}
        case Record(tag, params, fitted):
            return Record(
                tag,
                {name: function(item) for name, item in params.items()},
                {name: function(item) for name, item in fitted.items()},
            )
    return value


def map_records(change: Callable[[Record], object], value: object) -> object:
    """`value` with each record replaced by `change(record)`, inner ones first."""
    mapped = map_items(lambda item: map_records(change, item), value)
    return change(mapped) if isinstance(mapped, Record) else mapped


def to_json(value: object, arrays: list[Array]) -> Json:
    """Numeric arrays are appended to `arrays`, and named by their place there."""
    match value:
        case np.generic():
            return to_json(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case os.PathLike():
            return os.fspath(value)
        case list():
            return [to_json(item, arrays) for item in value]
        case tuple() | range():
            return {"tuple": to_json(list(value), arrays)}
        case dict():
            return {"dict": to_json([list(pair) for pair in value.items()], arrays)}
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": to_json(value.tolist(), arrays)}
        case np.ndarray():
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case Record(tag, params, fitted):
            return {
                "step": tag,
                "params": {name: to_json(item, arrays) for name, item in params.items()},
                "fitted": {name: to_json(item, arrays) for name, item in fitted.items()},
            }
    raise TypeError(
        f"cannot save this {type(value).__name__}: model files hold fastmeda's steps, "
        "pipelines of them, and steps marked with @saved_as"
    )


def from_json(node: Json, read_array: Callable[[int], Array]) -> object:
    def read(item: Json) -> object:
        return from_json(item, read_array)

    match node:
        case list():
            return [read(item) for item in node]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(read(item) for item in items)
        case {"dict": list(pairs)}:
            return {read(key): read(item) for key, item in pairs}
        case {"objects": list(items)}:
            return np.array(read(items), dtype=object)
        case {"array": int(number)}:
            return read_array(number)
        case {"step": str(tag), "params": dict(params), "fitted": dict(fitted)}:
            return map_items(read, Record(tag, params, fitted))  # type: ignore[arg-type]
        case dict():
            raise ValueError("it holds an unknown kind of value")
    return node


def digest(value: object) -> str:
    """The SHA-256 of a value's JSON and arrays."""
    arrays: list[Array] = []
    hashed = hashlib.sha256(json.dumps(to_json(value, arrays)).encode())
    for array in arrays:
        hashed.update(f"{array.dtype.str}{array.shape}".encode())
        hashed.update(array.tobytes())
    return hashed.hexdigest()
