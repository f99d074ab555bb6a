"""What the checks are made of. In a shape, None is any length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsvm.errors import ModelFileError


def require(holds: object, part: str) -> None:
    if not holds:
        raise ModelFileError(f"The model file is not sound: there is a fault in its {part}. Save it again.")


def shaped(part: str, array: NDArray[Any], *shape: int | None) -> None:
    require(array.ndim == len(shape), part)
    require(all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)), part)


def finite(part: str, array: NDArray[Any], *shape: int | None) -> None:
    shaped(part, array, *shape)
    require(np.isfinite(array).all(), part)


def positions(part: str, array: NDArray[Any], count: int, length: int | None = None) -> None:
    """Each is one of `count` things."""
    shaped(part, array, length)
    require(not len(array) or (array.min() >= 0 and array.max() < count), part)


def distinct_positions(part: str, array: NDArray[Any], count: int) -> None:
    positions(part, array, count)
    require(not len(array) or np.bincount(array).max() == 1, part)
