"""Parameters and feature names as JSON, with their types kept."""

import dataclasses
import datetime as dt
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

Kind = TypeVar("Kind", bound=type)
_SAVABLE: dict[str, Any] = {}


def savable(kind: Kind) -> Kind:
    """Let a dataclass, such as a prior, be saved as its name and fields."""
    _SAVABLE[kind.__name__] = kind
    return kind


def encode(value: Any) -> Any:
    """A value as JSON can hold it, for `decode` to give back.

    >>> encode(("load", 2))
    {'tuple': ['load', 2]}
    """
    if isinstance(value, np.generic | np.ndarray):
        return encode(value.tolist())
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple | frozenset):
        return {"tuple" if isinstance(value, tuple) else "frozenset": encode(list(value))}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, dt.timedelta):
        return {"microseconds": value // dt.timedelta(microseconds=1)}
    if type(value) in _SAVABLE.values():
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {type(value).__name__: encode(fields)}
    raise TypeError(
        f"cannot save {value!r}: names must be text, numbers, bytes, None, or tuples of those"
    )


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind in _SAVABLE:
        return _SAVABLE[kind](**decode(content))
    if kind == "microseconds":
        return dt.timedelta(microseconds=content)
    if kind == "bytes":
        return bytes.fromhex(content)
    return {"tuple": tuple, "frozenset": frozenset, "dict": dict}[kind](decode(content))


def encode_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Code is never saved, so a basis or prior that is custom, or holds code, is only named."""
    encoded = {}
    for name, value in parameters.items():
        try:
            encoded[name] = encode(value)
        except TypeError:
            if name not in ("basis", "prior"):
                raise
            encoded[name] = {"custom": getattr(value, "__name__", type(value).__name__)}
    return encoded


def decode_parameters(saved: Mapping[str, Any], **given: Any) -> dict[str, Any]:
    """The inverse of `encode_parameters`, with what was only named taken from `given`."""
    parameters = {}
    for name, value in saved.items():
        if not (isinstance(value, dict) and "custom" in value):
            parameters[name] = decode(value)
        elif given.get(name) is None:
            raise ValueError(
                f"the model was saved with a custom {name} ({value['custom']}): "
                f"hand it over, as in load(path, {name}=...)"
            )
        else:
            parameters[name] = given[name]
    return parameters
