"""The memory that a record takes."""

import sys
from dataclasses import fields, is_dataclass

import numpy as np
from pydantic import BaseModel


def footprint(value: object) -> int:
    """Bytes, with all that its fields hold."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, BaseModel):
        parts = [part for _, part in value]
    else:
        parts = [getattr(value, field.name) for field in fields(value)] if is_dataclass(value) else []
    return sys.getsizeof(value) + sum(map(footprint, parts))
