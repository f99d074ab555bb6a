"""Keyword options, sorted into the places where the API takes them. The service checks their values."""

import math
from collections.abc import Mapping
from typing import Any

import orjson
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json

from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import TrainingSpec

_BESIDE_CONFIG = {*TrainingSpec.model_fields, *ReadOptions.model_fields} - {"config"}


def nest_config(options: Mapping[str, Any]) -> dict[str, Any]:
    """Whatever is not a role, a name or a reading option belongs to the configuration."""
    beside = {name: value for name, value in options.items() if name in _BESIDE_CONFIG}
    if isinstance(beside.get("ignore"), str):
        beside["ignore"] = [beside["ignore"]]
    config = {name: value for name, value in options.items() if name not in beside}
    whole = config.pop("config", None) or {}
    if isinstance(whole, BaseModel):
        whole = whole.model_dump(exclude_unset=True)
    return beside | {"config": {**whole, **config}}


def as_text_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """For a form or a query, where a mapping travels as JSON."""
    return {
        name: as_json(value).decode() if isinstance(value, Mapping) or name == "costs" else value
        for name, value in options.items()
        if value is not None
    }


def as_json(value: object) -> bytes:
    """NaN becomes null, a gap. Infinity must not, so it is spelt out for the service to refuse."""
    text = _dump(value)
    return _dump(_spell_infinity(value)) if b"null" in text and _may_hold_infinity(value) else text


def _may_hold_infinity(value: object) -> bool:
    """Many times faster than looking at each cell."""
    try:
        return b"Infinity" in to_json(value, inf_nan_mode="constants", fallback=_as_plain)
    except PydanticSerializationError:
        return True


def _dump(value: object) -> bytes:
    try:
        return orjson.dumps(value, _as_plain, orjson.OPT_SERIALIZE_NUMPY)
    except TypeError:  # allowing other keys than strings slows every dict
        return orjson.dumps(value, _as_plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _spell_infinity(value: Any) -> Any:
    match value.tolist() if hasattr(value, "tolist") else value:
        case float(number) if math.isinf(number):
            return str(number)
        case dict(fields):
            return {name: _spell_infinity(field) for name, field in fields.items()}
        case list(items) | tuple(items):
            return [_spell_infinity(item) for item in items]
    return value


def _as_plain(value: Any) -> Any:
    """For what orjson does not know: strided and text arrays, decimals, pandas' timestamps."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value)
