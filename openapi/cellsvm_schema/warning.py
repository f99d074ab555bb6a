"""The Python warning that the library and the SDK share."""

import warnings


class TrainingWarning(UserWarning):
    """One of a new model's `warnings`."""


def warn_of(texts: list[str]) -> None:
    """As if from the line that called the caller."""
    for text in texts:
        warnings.warn(text, TrainingWarning, stacklevel=3)
