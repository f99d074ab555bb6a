"""The errors that the engine raises on purpose. Their messages are written for users."""

from cellsvm_schema.warning import TrainingWarning as TrainingWarning


class CellsvmError(Exception):
    """The base of them all."""


class DataError(CellsvmError, ValueError):
    """The rows cannot be used as they are, or not with these options."""


class LimitError(DataError):
    """The input is past a stated limit of size, or would not fit in memory."""


class ChoiceError(DataError):
    """The file has several parts, and an option must name one. `choices` has that option's values."""

    def __init__(self, message: str, **choices: list[str]) -> None:
        super().__init__(message)
        self.choices = choices


class ModelFileError(CellsvmError, ValueError):
    """The bytes are not a model that this release can open."""


class Cancelled(CellsvmError):
    """The caller asked for training to stop."""


class DeviceError(CellsvmError, RuntimeError):
    """A GPU was asked for, and none can be used."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"device='cuda' needs a working GPU, but {self.reason}. Use 'auto' or 'cpu'."
